description: whether two news sentences are paraphrases
folder: MRPC
files: {train: train.tsv, dev: dev.tsv}
header: true
texts: [3, 4]
label: 0
labels: [0, 1]
metrics: [f1]
prompt:
  template: '*cls**sent_0**mask*,*+sentl_1**sep+*'
  words: [No, Yes]
