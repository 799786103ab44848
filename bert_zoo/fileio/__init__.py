"""Paths, atomic writes, text decoding, output folders and reports. Nothing here loads TensorFlow."""
