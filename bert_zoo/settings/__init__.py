"""Every flag and config schema. Nothing here loads TensorFlow."""
