"""The experiments behind docs/results.md and docs/ablations.md."""
