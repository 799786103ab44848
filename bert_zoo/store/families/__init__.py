"""One module for each family of Hugging Face checkpoints: its config and its weight names, in and out."""
