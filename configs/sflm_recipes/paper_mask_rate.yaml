description: "experiment: three mask rates"
extends: paper_mu
tasks: [fewshot/sst2]
sweep: {mask_rate: [0.1, 0.15, 0.2]}
