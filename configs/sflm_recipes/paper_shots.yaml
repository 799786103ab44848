description: "experiment: 4 to 32 labels a class"
extends: paper_table
tasks: [fewshot/sst2, fewshot/sst5, fewshot/subj]
methods: [lmbff, sflm]
sweep: {shots: [4, 8, 16, 32]}
