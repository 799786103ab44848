description: "finetune: for an encoder from small_pretrain, or one with no pre-training"
epochs: 3
batch_size: 64
learning_rate: 5e-4
