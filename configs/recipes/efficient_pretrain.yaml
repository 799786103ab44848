description: "pretrain: the lowest loss for the time spent, in place of Google's recipe"
encoder: relative
optimizer: muon  # whose default learning rate suits the encoder's width
adam_beta2: 0.95
training_mask_rate: 0.3
dropout: false
next_sentence: false
