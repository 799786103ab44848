description: "experiment: the five strong views"
extends: paper_table
tasks: [fewshot/sst2, fewshot/sst5, fewshot/mr, fewshot/cr, fewshot/mpqa, fewshot/subj]
methods: [sflm]
sweep: {strong_view: [dropout, crop, swap, deletion, mask]}
