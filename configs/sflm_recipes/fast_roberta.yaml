description: "experiment: RoBERTa-base on SST-2 and a sample of SNLI, by the fast recipe"
model: hf://FacebookAI/roberta-base
tasks: [fewshot/sst2, fewshot/snli]
methods: [lmbff, sflm]
score_rows: 1000
