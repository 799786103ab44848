description: "compare: all nine, small enough for a CPU, beside an Origin with no pre-training"
# BERT's initializer_range of 0.02 suits a width of 768. This one is larger by the root of the ratio of the widths.
set: {hidden_size: 64, num_hidden_layers: 2, num_attention_heads: 2, intermediate_size: 256, initializer_range: 0.07}
set_for:
  bort: &wide {hidden_size: 84, num_hidden_layers: 3, intermediate_size: 64}
  dense: *wide
control: true
steps: 5000
batch_size: 32
learning_rate: 2e-3
max_length: 64
epochs: 1
finetune_batch_size: 64
finetune_learning_rate: 1e-3
log_steps: 20
