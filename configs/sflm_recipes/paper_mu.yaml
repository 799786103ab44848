description: "experiment: 0 to 16 unlabeled rows for each labelled one"
extends: paper_shots
methods: [sflm]
sweep: {mu: [0, 1, 2, 4, 8, 16]}
