"""Measures `sflm train` given only two files, beside sentence vectors with logistic regression."""
