"""Our model folders, and other people's checkpoints."""
