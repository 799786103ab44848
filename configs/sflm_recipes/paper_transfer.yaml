description: "experiment: zero-shot transfer between SST-2, MR and CR"
extends: paper_table
tasks: [
  "fewshot/sst2:fewshot/mr", "fewshot/sst2:fewshot/cr", "fewshot/mr:fewshot/sst2",
  "fewshot/mr:fewshot/cr", "fewshot/cr:fewshot/sst2", "fewshot/cr:fewshot/mr"]
methods: [lmbff, sflm]
shots: 64
mu: 1
