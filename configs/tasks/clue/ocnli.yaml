description: Chinese natural language inference
folder: ocnli
files: {train: train.json, dev: dev.json}
texts: [sentence1, sentence2]
label: label
labels: [contradiction, entailment, neutral]
skip_labels: ['-']
prompt:
  template: '*cls**sent_0*？*mask**mask*,*sent_1**sep*'
  words: [不是, 是的, 并且]
