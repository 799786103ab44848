description: whether two Chinese questions mean the same
files: {train: train.json, dev: dev.json}
texts: [sentence1, sentence2]
label: label
labels: [0, 1]
