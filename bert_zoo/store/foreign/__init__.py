"""Other libraries' checkpoints: Hugging Face, TF1, the Model Garden and KerasHub."""
