description: whether two questions mean the same
folder: QQP
files: {train: train.tsv, dev: dev.tsv}
header: true
texts: [3, 4]
label: 5
labels: [0, 1]
skip_short_rows: true
metrics: [f1]
prompt:
  template: '*cls**sent_0**mask*,*+sentl_1**sep+*'
  words: [No, Yes]
  draws: 4
