description: polarity of short opinion phrases
folder: mpqa
files: {train: train.csv, dev: dev.csv, test: test.csv}
report: test
header: false
texts: [1]
label: 0
labels: [0, 1]
prompt:
  template: '*cls**sent_0*_It_was*mask*.*sep+*'
  words: [terrible, great]
  first_limit: 110
