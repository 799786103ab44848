"""Runs a finished model on rows."""
