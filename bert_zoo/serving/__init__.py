"""Exports a model as a SavedModel for TF Serving."""
