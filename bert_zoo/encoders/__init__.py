"""One backbone, and one module for each variant."""
