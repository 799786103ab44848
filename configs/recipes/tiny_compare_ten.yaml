description: "compare: as tiny_compare, with modern too, and with a search of each encoder's learning rates"
extends: tiny_compare
encoders: [all, modern]
search_rates: true
set_for:
  bort: &wide {hidden_size: 84, num_hidden_layers: 3, intermediate_size: 64}
  dense: *wide
  modern: {intermediate_size: 168}  # three maps of this size have about as many weights as Origin's two
