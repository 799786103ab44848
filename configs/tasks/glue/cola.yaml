description: whether a sentence is grammatical
files: {train: train.tsv, dev: dev.tsv}
header: false
texts: [3]
label: 1
labels: [0, 1]
metrics: [matthews_correlation]
