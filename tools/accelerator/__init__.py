"""Runs our compiled training step on a GPU whose machine has JAX, but no TensorFlow.

1. `record` builds each run as its command does, and writes its step as StableHLO, with its weights and its batches.
2. `replay` takes the steps by JAX, and writes the answers for the rows to be scored.
3. `report` scores the answers.

So the arithmetic is that of `--xla`, but TensorFlow's runtime, its input pipeline and our loop play no part on the GPU.
"""
