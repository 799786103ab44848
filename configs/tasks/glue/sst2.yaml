description: sentiment of film reviews
folder: SST-2
files: {train: train.tsv, dev: dev.tsv}
header: true
texts: [0]
label: 1
labels: [0, 1]
prompt:
  template: '*cls**sent_0*_It_was*mask*.*sep+*'
  words: [terrible, great]
