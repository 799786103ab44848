description: "pretrain: the comparison paper's budget (it gives no rate; this one is from the author's notes)"
steps: 1000000
batch_size: 400
max_length: 64
learning_rate: 5e-5
warmup_steps: 10000
checkpoint_steps: 10000
