description: whether a text entails a hypothesis
files: {train: train.tsv, dev: dev.tsv}
header: true
texts: [1, 2]
label: 3
labels: [entailment, not_entailment]
