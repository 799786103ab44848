description: BERT with wide layers and narrow feed-forward maps
variant: origin
num_hidden_layers: 4
hidden_size: 1024
num_attention_heads: 8
intermediate_size: 768
