"""A finished run leaves nothing behind in the process. `tools` has the benchmark that measures it in bytes."""

import gc
import importlib
import weakref

import pytest
import tensorflow as tf

from bert_zoo.models.base import HeadedModel
from tests import helpers


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("finetune", {}),
        helpers.slow("pretrain", {"strategy": "mirrored", "accumulation": 2}),
        helpers.slow("sflm", {}),
    ],
    ids=str,
)
def test_the_variables_and_the_graph_of_a_finished_run_are_freed(jobs, tmp_path, monkeypatch, name, changes):
    train_step, references = HeadedModel.train_step, []

    def watched_step(model, batch):
        variables = [variable.value for variable in (*model.variables, *model.optimizer.variables)]
        # A handle keeps its buffer alive even when its variable is gone, and a graph keeps the handles that it uses.
        graph = tf.compat.v1.get_default_graph()
        logs = train_step(model, batch)
        handles = [tensor for tensor in graph.external_captures if tensor.dtype == tf.resource]
        references.extend(weakref.ref(each) for each in (model, graph, *variables, *handles))
        return logs

    monkeypatch.setattr(HeadedModel, "train_step", watched_step)
    package, command, flags = jobs[name]
    getattr(importlib.import_module(package), command)(**flags | changes, output=tmp_path)
    gc.collect()
    assert len(references) > 100
    assert [reference() for reference in references if reference() is not None] == []
