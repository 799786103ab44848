description: a vector for each bigram doubles the sequence
variant: ngram
num_hidden_layers: 3
hidden_size: 768
num_attention_heads: 12
intermediate_size: 3072
