description: each block reads all earlier outputs
variant: dense
num_hidden_layers: 4
hidden_size: 1024
num_attention_heads: 8
intermediate_size: 768
options:
  dense_mode: sum  # or concat
