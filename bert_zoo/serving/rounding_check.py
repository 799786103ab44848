"""Tells how many answers to a user's rows change when the model is rounded to 8 bits."""

import numpy as np
import tensorflow as tf

from bert_zoo import console
from bert_zoo.formatting.template import Rows
from bert_zoo.inference import agreement
from bert_zoo.inference.loaded_model import LoadedModel
from bert_zoo.inference.runner import Runner
from bert_zoo.inputs.examples import ExampleFile
from bert_zoo.kinds.base import Unlabelled
from bert_zoo.serving import signatures
from bert_zoo.settings.commands import ExportSettings

_BATCH_SIZE = 32


def read(model: LoadedModel, settings: ExportSettings) -> Unlabelled:
    """The rows of `--input`, as `predict` or `embed` would read them."""
    assert settings.input is not None
    if not model.has_task_head:
        file = ExampleFile(settings.input, settings, labelled=False, texts=1)
        return Unlabelled(file.path, file)
    expected = model.expected(settings.text_column, settings.pair_column)
    return model.predictor.kind.read_unlabelled(settings.input, settings, expected)


def compare(model: LoadedModel, rounded: signatures.Signatures, rows: Unlabelled) -> agreement.Agreement:
    """Answers `rows` with the model as it is stored, and with the graph that `rounded` gives its export."""
    formatter, output = rounded.formatter, "embedding"
    if model.has_task_head:
        predictor = model.predictor_for(rows.text_count, rows.name)
        formatter, output = predictor.formatter, predictor.kind.served_outputs[0]

    def answer_twice(batch: Rows) -> list[tf.Tensor]:
        if not model.has_task_head:
            return [model.embedder().vectors(batch), rounded.answer(batch)[output]]
        kind = predictor.kind
        return [
            kind.compared_output(outputs) for outputs in (kind.outputs(predictor.model, batch), rounded.answer(batch))
        ]

    total = sum(1 for _ in rows.examples)  # also finds a bad row before any is answered
    both = Runner(answer_twice)
    examples = console.counting("Comparing", rows.examples, total)
    chunks = [answers for _, answers in both.stream(formatter, examples, _BATCH_SIZE, rows.name)]
    before, after = (np.concatenate(parts) for parts in zip(*chunks, strict=True))
    return agreement.measure(output, before, after)
