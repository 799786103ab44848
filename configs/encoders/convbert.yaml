description: half of the heads are span-based dynamic convolutions
variant: convbert
num_hidden_layers: 3
hidden_size: 768
num_attention_heads: 12
intermediate_size: 3072
options:
  conv_kernel_size: 9
  linear_groups: 2  # 1 matches Origin's parameter count to 2%
