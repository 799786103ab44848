description: "experiment: which of LM-BFF's mistakes SFLM corrects"
extends: paper_table
tasks: [fewshot/sst2, fewshot/sst5, fewshot/subj]
methods: [lmbff, sflm]
bins_model: hf://sentence-transformers/all-MiniLM-L6-v2
