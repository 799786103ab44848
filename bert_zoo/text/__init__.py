"""Text to token ids, in the graph."""
