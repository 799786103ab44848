"""Few-shot self-training for BERT Zoo models."""
