description: "experiment: transfer from SST-2 to CR with DistilRoBERTa, by the fast recipe"
extends: fast
tasks: ["fewshot/sst2:fewshot/cr"]
methods: [lmbff, sflm]
shots: 64
mu: 1
