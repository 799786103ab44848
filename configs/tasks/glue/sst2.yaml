description: sentiment of film reviews
files: {train: train.tsv, dev: dev.tsv}
header: true
texts: [0]
label: 1
labels: [0, 1]
