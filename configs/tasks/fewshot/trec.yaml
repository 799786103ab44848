description: what a question asks for
folder: trec
files: {train: train.csv, dev: dev.csv, test: test.csv}
report: test
header: false
texts: [1]
label: 0
labels: [0, 1, 2, 3, 4, 5]
prompt:
  template: '*cls**mask*:*+sent_0**sep+*'
  words: [Description, Entity, Expression, Human, Location, Number]
  first_limit: 110
