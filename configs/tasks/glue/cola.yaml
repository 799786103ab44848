description: whether a sentence is grammatical
folder: CoLA
files: {train: train.tsv, dev: dev.tsv}
header: false
texts: [3]
label: 1
labels: [0, 1]
metrics: [matthews_correlation]
prompt:
  template: '*cls**sent_0*_This_is*mask*.*sep+*'
  words: [incorrect, correct]
