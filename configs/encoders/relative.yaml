description: relative positions in attention replace absolute ones
variant: relative
num_hidden_layers: 3
hidden_size: 768
num_attention_heads: 12
intermediate_size: 3072
options:
  max_relative_position: 10
  use_absolute_positions: false
