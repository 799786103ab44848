"""Reads users' tables and benchmark tasks into examples, and makes batches of them."""
