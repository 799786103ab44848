"""Few-shot text classification by prompts and self-training (SFLM), for BERT Zoo models.

`__all__` is the public API, and docs/python.md describes it. Every submodule is private. Importing the package
loads no TensorFlow. Type checkers and editors read __init__.pyi in place of this file.
"""

from bert_zoo.cli import python_function as _python_function
from sflm_tf import cli as _cli

__all__ = ["experiment", "prepare", "split", "train"]

train, split, experiment, prepare = (_python_function.make(each, __name__) for each in (*_cli.COMMANDS, _cli.PREPARE))
