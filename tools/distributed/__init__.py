"""Runs commands as several workers on this machine, and kills them."""
