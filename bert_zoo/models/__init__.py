"""A backbone with heads and losses."""
