"""The loop from class names to a classifier: the list of classes, the rows to label next, and the filled sheets."""
