description: natural language inference in ten genres
folder: MNLI
files: {train: train.tsv, dev: dev_matched.tsv, dev_mismatched: dev_mismatched.tsv}
also_report: [dev_mismatched]
header: true
texts: [8, 9]
label: -1
labels: [contradiction, entailment, neutral]
skip_labels: ['-']
prompt:
  template: '*cls**sent-_0*?*mask*,*+sentl_1**sep+*'
  words: [No, Yes, Maybe]
  draws: 4
