"""The studies of the loop from class names to a classifier."""
