"""Spreads a step over devices and workers, at fixed shapes where they need them."""
