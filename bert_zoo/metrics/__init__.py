"""Scores of a model's answers, in NumPy."""
