description: whether two news sentences are paraphrases
files: {train: train.tsv, dev: dev.tsv}
header: true
texts: [3, 4]
label: 0
labels: [0, 1]
metrics: [f1]
