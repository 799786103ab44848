"""Makes the docs' tables and plots from the files in docs/results/."""
