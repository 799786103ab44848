description: a convolution over the embeddings doubles the sequence
variant: textcnn
num_hidden_layers: 3
hidden_size: 768
num_attention_heads: 12
intermediate_size: 3072
options:
  textcnn_kernel_size: 1
