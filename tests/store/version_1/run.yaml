encoder: origin
batch_size: 2
set: {hidden_size: 4, num_hidden_layers: 2, num_attention_heads: 2, intermediate_size: 4, initializer_range: 1, max_position_embeddings: 16}
