description: "train, experiment: every layer of a prompt, in up to half an hour on a 2-core CPU"
extends: paper
steps: 200
learning_rate: 2e-5
max_length: null  # with no demonstrations, the usual length is enough
demonstrations: false
estimate_prior: true
