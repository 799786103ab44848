description: "experiment: PET-few with DistilRoBERTa on CR, by the fast recipe"
extends: fast
tasks: [fewshot/cr]
methods: [pet]
