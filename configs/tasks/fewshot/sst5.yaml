description: sentiment of film reviews, in five grades
folder: sst-5
files: {train: train.csv, dev: dev.csv, test: test.csv}
report: test
header: false
texts: [1]
label: 0
labels: [0, 1, 2, 3, 4]
prompt:
  template: '*cls**sent_0*_It_was*mask*.*sep+*'
  words: [terrible, bad, okay, good, great]
  first_limit: 110
  other_limit: 20
