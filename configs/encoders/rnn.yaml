description: a bidirectional LSTM before the first block
variant: rnn
num_hidden_layers: 3
hidden_size: 768
num_attention_heads: 12
intermediate_size: 3072
options:
  rnn_dropout: null  # null follows hidden_dropout_prob
