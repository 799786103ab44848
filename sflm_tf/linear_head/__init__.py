"""A linear classifier on an encoder's vectors."""
