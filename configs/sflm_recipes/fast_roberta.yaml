description: "experiment: RoBERTa-base on SST-2 and RTE, by the fast recipe"
extends: fast
model: hf://FacebookAI/roberta-base
tasks: [fewshot/sst2, fewshot/rte]
methods: [lmbff, sflm]
