"""What every encoder's training step must do to suit a GPU or a TPU, as far as a CPU can show it."""

import importlib

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework import kernels

import bert_zoo
from bert_zoo.layers import capacity, compat
from bert_zoo.models.pretrainer import Pretrainer
from bert_zoo.training.optimizer import BertAdam
from tests import helpers
from tests.encoders import small
from tests.encoders.small import ALIKE, ENCODERS


def pretraining_batch():
    """It has 25 tokens and 5 targets."""
    targets = {
        "masked_positions": np.int32([[2, 12], [0, 0], [1, 6], [3, 0]]),
        "masked_ids": np.int32([[5, 6], [0, 0], [7, 8], [9, 0]]),
        "masked_weights": np.float32([[1, 1], [0, 0], [1, 1], [1, 0]]),
        "is_random": np.int32([0, 1, 1, 0]),
    }
    return tf.nest.map_structure(tf.constant, small.batch() | targets)


@pytest.mark.parametrize("name", ENCODERS)
def test_a_fixed_capacity_gives_the_loss_and_gradients_of_the_dynamic_path(name, monkeypatch):
    model = helpers.randomize(Pretrainer(small.backbone(name, num_hidden_layers=2)))
    batch = model.add_loss_weights(pretraining_batch())
    logs, gradients = model.gradients(batch)
    monkeypatch.setattr(compat, "under_xla", lambda: True)
    for tokens, targets in ((25, 5), (32, 7)):  # just enough, and with rows to spare
        with capacity.reserved(tokens, targets):
            assert len(model(batch)["masked_lm"]) == targets
            fixed_logs, fixed_gradients = model.gradients(batch)
        small.assert_close(fixed_logs["loss"], logs["loss"])
        for index, gradient in gradients.items():
            small.assert_close(fixed_gradients[index], gradient, 1e-4)


def ops_without_gpu_kernel(graph):
    whole = graph.as_graph_def()
    functions = whole.library.function
    ops = {node.op for nodes in (whole.node, *(function.node_def for function in functions)) for node in nodes}

    def has_kernel(op):
        return any(each.device_type in ("GPU", "DEFAULT") for each in kernels.get_registered_kernels_for_op(op).kernel)

    return {op for op in ops - {function.signature.name for function in functions} if not has_kernel(op)}


def test_an_op_with_no_gpu_kernel_is_found_inside_a_function():
    lower = tf.function(tf.strings.lower, autograph=False)
    graph = tf.function(lambda: lower("A"), autograph=False).get_concrete_function().graph
    assert ops_without_gpu_kernel(graph) == {"StringLower"}


@pytest.mark.slow
@pytest.mark.parametrize("name", [helpers.exhaustive(name) if name in ALIKE else name for name in ENCODERS])
def test_every_op_of_a_pre_training_step_has_a_gpu_kernel(name):
    model = Pretrainer(bert_zoo.Backbone(small.config(name, num_hidden_layers=2)))
    model.compile(BertAdam(1e-3))
    step = tf.function(model.train_step, autograph=False).get_concrete_function(pretraining_batch())
    assert not ops_without_gpu_kernel(step.graph)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["finetune", "sflm"])
def test_every_op_of_the_other_steps_has_a_gpu_kernel(jobs, name, tmp_path, monkeypatch):
    package, command, flags = jobs[name]
    with helpers.watching_steps(monkeypatch) as traced:
        getattr(importlib.import_module(package), command)(**flags | {"steps": 1}, output=tmp_path)
    ((_, graph),) = traced
    assert not ops_without_gpu_kernel(graph)
