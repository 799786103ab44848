"""The few-shot methods, one to a file."""
