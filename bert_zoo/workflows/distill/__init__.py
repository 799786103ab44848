"""`distill`: trains a small model to answer as a large one does."""
