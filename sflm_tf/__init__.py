"""Few-shot text classification by prompts and self-training (SFLM), for BERT Zoo models.

`__all__` is the public API, and docs/python.md describes it. Every submodule is private. Importing the package
loads no TensorFlow.
"""

from bert_zoo.cli.command import Command as _Command
from sflm_tf.cli import COMMANDS as _COMMANDS
from sflm_tf.config import TrainSettings as _TrainSettings

__all__ = ["experiment", "prepare", "split", "train"]

train, split, experiment = (command.function() for command in _COMMANDS)
prepare = _Command(
    "prepare",
    _TrainSettings,
    "sflm_tf.training:prepare",
    "Set up what `train` would, for Keras's `fit`. The result has `model`, `batches`, `steps` and `save()`.",
).function()
