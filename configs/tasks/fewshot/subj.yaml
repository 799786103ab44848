description: whether a sentence is subjective or objective
folder: subj
files: {train: train.csv, dev: dev.csv, test: test.csv}
report: test
header: false
texts: [1]
label: 0
labels: [0, 1]
prompt:
  template: '*cls**sent_0*_This_is*mask*.*sep+*'
  words: [subjective, objective]
  first_limit: 110
  other_limit: 50
