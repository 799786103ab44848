description: "compare: all nine at a sixth of the paper's widths, beside an Origin with no pre-training"
set: {hidden_size: 128, num_attention_heads: 2, intermediate_size: 512}
set_for:
  bort: &wide {hidden_size: 168, intermediate_size: 128}
  dense: *wide
control: true
steps: 2000
batch_size: 32
learning_rate: 1e-3
max_length: 64
epochs: 2
finetune_batch_size: 64
finetune_learning_rate: 5e-4
log_steps: 10
