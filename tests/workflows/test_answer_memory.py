"""What `predict` holds in memory is no larger than its answers."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework import op_callbacks

import bert_zoo
from bert_zoo.formatting.tagging import TaggingFormatter
from bert_zoo.formatting.template import plain_template
from bert_zoo.inference.loaded_model import LoadedModel
from bert_zoo.inference.runner import Runner
from bert_zoo.inputs.examples import Example
from bert_zoo.models import tagger
from bert_zoo.store import loading
from tests import helpers
from tests.parity import tiny_checkpoints


@pytest.fixture
def sizes(monkeypatch):
    """For each run of the model, the number of values in its largest output."""
    found, call = [], Runner.__call__

    def watched(runner, rows, batch_size):
        outputs = call(runner, rows, batch_size)
        found.append(max(sum(np.size(row) for row in values) for values in outputs.values()))
        return outputs

    monkeypatch.setattr(Runner, "__call__", watched)
    return found


def stored(folder, words, monkeypatch, kind, labels):
    monkeypatch.setitem(helpers.KINDS, "classifier", {"kind": kind, "labels": labels})
    return helpers.random_model(folder, words, "classifier", num_hidden_layers=1)


def test_no_row_is_padded_to_the_entities_of_another(words, tmp_path, monkeypatch, sizes):
    model = LoadedModel(str(stored(tmp_path, words, monkeypatch, "tagger", ("B-X", "B-Y"))))  # every word is an entity
    texts = ["fig", "cat " * 500, "", *["fig plum"] * 20]
    predictor = model.predictor
    outputs = predictor.outputs([Example((text,)) for text in texts], None, batch_size=8)
    answers = predictor.kind.describe(outputs, ())
    assert [[entity["text"] for entity in answer["entities"]] for answer in answers] == [text.split() for text in texts]
    assert sizes == [541]

    served = predictor.kind.outputs(predictor.model, predictor.formatter([tf.constant(["fig", "cat dog owl"])]))
    assert served["entity_text"].numpy().tolist() == [[b"fig", b"", b""], [b"cat", b"dog", b"owl"]]


@pytest.mark.parametrize("family", ["bert", "roberta", "xlm-roberta"])
def test_no_tensor_is_as_large_as_the_rows_times_the_longest(transformers, tmp_path, family):
    tokenizer = loading.open_model(str(tiny_checkpoints.save(tmp_path, family))).card.tokenizer
    formatter = TaggingFormatter(tokenizer, plain_template(False), 12)
    texts = tf.constant(["fig " * 2000, *["cat"] * 500])
    sizes = []

    def note_sizes(op_type, inputs, attributes, outputs, op_name=None, graph=None):
        if tf.executing_eagerly():
            sizes.extend((output.shape.num_elements(), str(op_type)) for output in outputs)

    op_callbacks.add_op_callback(note_sizes)
    try:
        rows = formatter([texts])
        formatter.windows(rows)
        tagger.entities(rows, tf.zeros([tf.size(rows["token_ids"].values), 1]), ["B-X"])
    finally:
        op_callbacks.remove_op_callback(note_sizes)
    assert 2000 < max(sizes)[0] < 100_000, max(sizes)


def test_only_the_top_k_probabilities_leave_the_graph(words, tmp_path, monkeypatch, sizes):
    model = bert_zoo.load(stored(tmp_path, words, monkeypatch, "classifier", tuple(f"c{n}" for n in range(300))))
    texts = ["fig", "the cat .", "plum owl"]
    short, whole, all_ranked = (model.predict(texts, top_k=top_k) for top_k in (4, None, 1000))
    assert sizes == [3 * 4, 3 * 300, 3 * 300]
    for few, every, ranked in zip(short, whole, all_ranked, strict=True):
        expected = sorted(every["probabilities"].items(), key=lambda entry: -entry[1])
        assert list(ranked["probabilities"].items()) == expected
        assert few == every | {"probabilities": dict(expected[:4])}
