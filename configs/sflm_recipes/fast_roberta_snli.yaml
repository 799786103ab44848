description: "experiment: RoBERTa-base on SST-2 and a sample of SNLI, by the fast recipe"
extends: fast_roberta
tasks: [fewshot/sst2, fewshot/snli]
score_rows: 1000
