description: "pretrain: a 2 x 128 encoder in minutes on a CPU"
set: {hidden_size: 128, num_hidden_layers: 2, num_attention_heads: 2, intermediate_size: 512}
steps: 2000
batch_size: 32
learning_rate: 1e-3
