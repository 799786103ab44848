"""Text to token ids, in the graph, and the vocabularies that it takes."""
