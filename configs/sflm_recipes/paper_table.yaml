description: "experiment: the paper's main table"
extends: paper
model: hf://FacebookAI/roberta-base
tasks: [
  fewshot/sst2, fewshot/sst5, fewshot/mr, fewshot/cr, fewshot/mpqa, fewshot/subj,
  fewshot/mnli, fewshot/snli, fewshot/qnli, fewshot/rte, fewshot/mrpc]
methods: [ft, lmbff, pet, pet_full, sflm]
