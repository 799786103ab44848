"""Pre-training data: documents, shards, records and masked batches."""
