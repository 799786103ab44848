description: ModernBERT, with pre-norm, rotary positions, gated feed-forward maps and local attention
variant: modern
num_hidden_layers: 3
hidden_size: 768
num_attention_heads: 12
intermediate_size: 2048  # three maps of this size have as many weights as Origin's two
# The keys from here on are the defaults of this variant at any size.
hidden_act: gelu_exact
pooler_act: gelu_exact
layer_norm_eps: 1.0e-5
use_bias: false
use_token_type: false
options:
  global_attn_every_n_layers: 3
  local_attention: 128  # a token sees half this many tokens on either side
  global_rope_theta: 160000.0
  local_rope_theta: 10000.0
