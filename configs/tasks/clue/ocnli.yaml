description: Chinese natural language inference
files: {train: train.json, dev: dev.json}
texts: [sentence1, sentence2]
label: label
labels: [contradiction, entailment, neutral]
skip_labels: ['-']
