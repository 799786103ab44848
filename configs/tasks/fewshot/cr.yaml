description: sentiment of product reviews
folder: cr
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
  other_limit: 50
