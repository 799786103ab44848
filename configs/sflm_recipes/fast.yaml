description: "train, experiment: a prompt in minutes on a 2-core CPU, with the pool's classes taken to be equal"
batch_size: 4
learning_rate: 4e-5
train_layers: 3
eval_steps: 100
mu: 4
threshold: 0.95
self_training_weight: 0.5
masked_lm_weight: 0.1
supervised_share: 0.25
teacher_dropout: false
alignment: true
balanced_loss: false
estimate_prior: false
demonstrations: false
