"""Users' files, corpora and records, as batches."""
