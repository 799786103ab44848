"""Scores a stored model on labelled rows, and reports its mistakes."""
