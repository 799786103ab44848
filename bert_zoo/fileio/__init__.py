"""Paths, atomic writes, text decoding and output formats. Nothing here loads TensorFlow."""
