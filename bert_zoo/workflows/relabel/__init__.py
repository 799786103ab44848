"""The `relabel` command, its sheet of corrections, and their merge into a new training file."""
