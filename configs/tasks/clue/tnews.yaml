description: the channel of a Chinese news headline
files: {train: train.json, dev: dev.json}
texts: [sentence]
label: label
labels: [100, 101, 102, 103, 104, 106, 107, 108, 109, 110, 112, 113, 114, 115, 116]
