description: whether two Chinese questions mean the same
folder: afqmc
files: {train: train.json, dev: dev.json}
texts: [sentence1, sentence2]
label: label
labels: [0, 1]
prompt:
  template: '*cls**sent_0*和*sent_1*意思*mask*同*sep*'
  words: [不, 相]
