"""Trains search models with `finetune` and with sentence-transformers, and compares their scores and times."""
