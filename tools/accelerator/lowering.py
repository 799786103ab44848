"""Turns a function of a model's variables into StableHLO."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import keras
import tensorflow as tf

from bert_zoo.layers.base import stored_weights
from tools.accelerator.bundle import Arrays, Bundle

_LOCATION = re.compile(r" loc\((?:#\w+|\"[^\"]*\"|fused\[.*?\])\)|^#loc.*\n", re.MULTILINE)
# TensorFlow leaves these ops in a dialect that is no part of StableHLO. Each has a portable equal.
_PORTABLE = {
    r"mhlo\.copy (%[\w#]+)(?: \{.*\})? :": r"stablehlo.convert \1 :",
    r"mhlo\.erf (%[\w#]+) : (.*)": r"chlo.erf \1 : \2 -> \2",
}
_ALIASED_PARAMETER = re.compile(r"parameter_number = (\d+)")


def variables(model: keras.Model) -> dict[str, tf.Variable]:
    """The model's weights by their stored names, and by number all else that a step changes, such as Adam's moments."""
    names = {id(weight): name for name, weight in stored_weights(model).items()}
    everything = [*model.variables, *model.optimizer.variables]
    return {names.get(id(each), f"state/{number}"): each.value for number, each in enumerate(everything)}


def portable(text: str) -> str:
    """A program that JAX can read, and that names no file."""
    text = _LOCATION.sub("", text)
    for pattern, replacement in _PORTABLE.items():
        text = re.sub(pattern, replacement, text)
    return text


def lower(
    bundle: Bundle, function: Callable[[dict[str, tf.Tensor]], tf.Tensor], example: Arrays, named: Mapping[str, Any]
) -> dict[str, Any]:
    """Stores the program, and describes it.

    Args:
        bundle: Where to store it.
        function: From tensors by name to one tensor. It may read and change the variables.
        example: An argument of the function, for its shapes.
        named: The variables, by name.

    Returns:
        The name of its `text`. Its parameters are the `inputs` and then the `variables`. Its results are the
        function's, and then the new values of the variables that are `changed`.
    """
    inputs = sorted(example)
    specs = [tf.TensorSpec(example[name].shape, example[name].dtype) for name in inputs]
    compiled = tf.function(
        lambda *tensors: function(dict(zip(inputs, tensors, strict=True))), jit_compile=True, autograph=False
    )
    text = portable(compiled.experimental_get_compiler_ir(*specs)(stage="stablehlo"))
    name_of_handle = {id(variable.handle): name for name, variable in named.items()}
    read = [name_of_handle[id(handle)] for handle in compiled.get_concrete_function(*specs).captured_inputs]
    changed = [read[int(number) - len(inputs)] for number in _ALIASED_PARAMETER.findall(text)]
    return {"text": bundle.put_text(text), "inputs": inputs, "variables": read, "changed": changed}
