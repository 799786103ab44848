"""Reads a user's file of any format as rows and columns."""
