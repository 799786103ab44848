description: "train, experiment: the paper's settings; hours on a CPU"
extends: fast
steps: 1000
batch_size: 8
learning_rate: 1e-5
max_length: 256
train_layers: 0
eval_steps: 100
mu: 4
threshold: 0.95
self_training_weight: 0.5
masked_lm_weight: 0.1
supervised_share: 0
teacher_dropout: true
demonstrations: null  # on for up to six classes
