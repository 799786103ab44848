"""A training run: its starting point, its optimizer, its loop and its checkpoints."""
