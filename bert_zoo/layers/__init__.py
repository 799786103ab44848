"""The layers that all encoders share."""
