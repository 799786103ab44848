"""The step that a TPU would be given, compiled whole by XLA on the CPU, against the dynamic one run eagerly."""

import pytest
import tensorflow as tf

import bert_zoo
import sflm_tf
from bert_zoo.settings import encoder as encoder_settings
from tests import helpers
from tests.encoders.small import ALIKE, ENCODERS

FULL_ROWS = [helpers.exhaustive(name, 16) if name in (*ALIKE, "deberta") else (name, 16) for name in ENCODERS]
# These rows leave much of the length empty, so the step is compiled for several shape buckets.
SHORT_ROWS = [(name, 64) if name == "origin" else helpers.exhaustive(name, 64) for name in ENCODERS]
# One block shows all that the others do. These do something between blocks, or in the second one.
SIZES = {"dense": helpers.TINY, "rnn_in": helpers.TINY, "modern": helpers.TINY | {"local_attention": 4}}


def compare(train, flags, tmp_path, monkeypatch):
    with helpers.watching_steps(monkeypatch, compiled=True) as traced:
        train(**flags, xla=True, output=tmp_path / "xla")
    ((batch, graph),) = traced
    assert all(value.shape.is_fully_defined() for value in tf.nest.flatten(batch))
    assert "ResourceApplyAdam" in {op.type for op in graph.get_operations()}
    assert tf.string not in {tensor.dtype for op in graph.get_operations() for tensor in (*op.inputs, *op.outputs)}

    def eagerly(model, strategy, batches, settings):
        def take(count, leaving):
            figures = {name: float(value) for name, value in model.train_step(next(batches)).items()}
            return figures | {"steps": 1, "tokens": 1, "leaving": 0}

        return take

    monkeypatch.setattr("bert_zoo.training.steps.trace", eagerly)  # for three steps it is quicker than a graph
    train(**flags, output=tmp_path / "dynamic")
    for compiled, dynamic in zip(*(helpers.metrics(tmp_path / name) for name in ("xla", "dynamic")), strict=True):
        assert compiled["loss"] == pytest.approx(dynamic["loss"], abs=1e-4)
        assert compiled["gradient_norm"] == pytest.approx(dynamic["gradient_norm"], rel=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(("encoder", "length"), FULL_ROWS + SHORT_ROWS)
def test_pre_training(sample, tmp_path_factory, tmp_path, monkeypatch, encoder, length):
    flags = {"input": sample / "corpus.txt", "vocab": sample / "vocab.txt", "max_length": length, "eval_fraction": 0}
    data = bert_zoo.data(**flags, output=tmp_path_factory.getbasetemp() / f"all_for_training_{length}")
    size = SIZES.get(encoder, helpers.ONE_BLOCK)
    if encoder in encoder_settings.UNLISTED_VARIANTS:
        (tmp_path / "encoder.yaml").write_text(f"variant: {encoder}\n")
        encoder = tmp_path / "encoder.yaml"
    flags = {"data": data, "encoder": encoder, "set": size | helpers.NO_DROPOUT | {"initializer_range": 0.2}}
    flags["set"] |= {"max_position_embeddings": length}
    flags |= {"steps": 3, "batch_size": 8, "learning_rate": 2e-3, "log_steps": 1}
    compare(bert_zoo.pretrain, flags, tmp_path, monkeypatch)


@pytest.mark.slow
def test_sflm_with_demonstrations(jobs, tmp_path, monkeypatch):
    flags = jobs["sflm"][2] | {"set": helpers.NO_DROPOUT, "demonstrations": True, "separate_masked_lm": True}
    compare(sflm_tf.train, flags, tmp_path, monkeypatch)


@pytest.mark.slow
@pytest.mark.smoke
def test_with_dropout_the_step_compiles_and_draws_new_masks(jobs, tmp_path):
    (tmp_path / "train.csv").write_text("text,label\ncat,a\nfig,b\n")
    flags = {"model": jobs["finetune"][2]["model"], "train": tmp_path / "train.csv", "batch_size": 2, "shuffle": False}
    bert_zoo.finetune(**flags, steps=3, learning_rate=1e-12, log_steps=1, xla=True, output=tmp_path / "run")
    assert len({round(row["loss"], 4) for row in helpers.metrics(tmp_path / "run")}) == 3
