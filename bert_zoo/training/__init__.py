"""Devices, the optimizer and the loop."""
