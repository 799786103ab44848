"""SFLM's training step, and the batches and views that it takes."""
