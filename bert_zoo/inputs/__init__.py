"""Reads tables and benchmark tasks as examples with labels."""
