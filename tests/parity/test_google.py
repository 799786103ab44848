"""Against the outputs of google-research/bert."""

import random

import numpy as np
import pytest
import tensorflow as tf

import bert_zoo
from bert_zoo.corpus import documents as corpus_documents
from bert_zoo.corpus import google_records, reading
from bert_zoo.store import weight_names
from bert_zoo.tokenization.wordpiece import WordPiece
from tests import helpers


@pytest.fixture(scope="module")
def tokenizer(reference):
    return WordPiece.read(reference / "start" / "vocab.txt", True)


def test_first_batch(reference, tokenizer):
    path = reference / "records.tfrecord"
    batch = google_records.open_files([path], tokenizer, "").parse(next(iter(tf.data.TFRecordDataset(path).batch(8))))
    outputs, expected = (bert_zoo.load(reference / "start").backbone(batch), np.load(reference / "first_batch.npz"))
    real = batch["padding_mask"].numpy()
    print(f"first batch: {np.abs(outputs['sequence_output'][real] - expected['sequence_output'][real]).max():.1e}")
    np.testing.assert_allclose(outputs["sequence_output"][real], expected["sequence_output"][real], 0, 1e-5)
    np.testing.assert_allclose(outputs["pooled_output"], expected["pooled_output"], 0, 1e-5)


@pytest.mark.parametrize("strategy", ["one_device", "mirrored"])
def test_fifty_steps(reference, tmp_path, cli, strategy):
    result = cli(
        "pretrain",
        "--noshuffle",
        model=reference / "start",
        data=reference / "records.tfrecord",
        steps=50,
        warmup_steps=10,
        batch_size=8,
        learning_rate=2e-3,
        log_steps=1,
        strategy=strategy,
        output=tmp_path,
    )
    assert result.status == 0
    assert ("Mirroring over 2 CPUs" in result.err) == (strategy == "mirrored")
    expected = helpers.json_lines((reference / "losses.jsonl").read_text())
    for ours, theirs in zip(helpers.metrics(tmp_path), expected, strict=True):
        assert {key: ours[key] for key in theirs} == pytest.approx(theirs, abs=1e-4)
    end = tf.train.load_checkpoint(str(reference / "end" / "bert_model.ckpt"))
    weights, table = helpers.weights(tmp_path), weight_names.google(2)
    table = {name: table[name] for name in weights}
    assert {theirs.name for theirs in table.values()} == set(end.get_variable_to_shape_map())
    for ours, theirs in table.items():
        weight = weights[ours].T if theirs.transposed else weights[ours]
        np.testing.assert_allclose(weight, end.get_tensor(theirs.name), 0, 1e-4)


def test_tokenizer_and_sentence_pairs_give_googles_records(reference, tokenizer):
    texts = reading.documents(reading.open_files([reference / "corpus.txt"], reading.Options()), None, 10**9)
    documents = [list(filter(None, tokenizer(sentences).to_list())) for sentences in texts]
    rng, ours = random.Random(12345), []
    rng.shuffle(documents)
    for index in [*range(len(documents))] * 2:
        for first, second, is_random in corpus_documents.pairs(documents, index, 64, 0.1, rng):
            ours.append(([2, *first, 3, *second, 3], is_random))
            # Google masks each pair from the same generator before it cuts the next.
            rng.shuffle([*first, *second])
            for _ in range(min(10, max(1, round(len(ours[-1][0]) * 0.15)))):
                if rng.random() >= 0.8 and rng.random() >= 0.5:
                    rng.randint(0, tokenizer.size - 1)
    rng.shuffle(ours)
    theirs = []
    for serialized in tf.data.TFRecordDataset(reference / "records.tfrecord").as_numpy_iterator():
        row = {k: list(v.int64_list.value) for k, v in tf.train.Example.FromString(serialized).features.feature.items()}
        ids = row["input_ids"][: sum(row["input_mask"])]
        for position, original in zip(row["masked_lm_positions"], row["masked_lm_ids"], strict=True):
            ids[position] = original if position else ids[0]
        theirs.append((ids, bool(row["next_sentence_labels"][0])))
    assert ours == theirs


@pytest.mark.parametrize("name", ["", "bert_model.ckpt", "bert_model.ckpt.index"])
def test_a_checkpoint_is_named_by_folder_prefix_or_index(reference, name):
    assert bert_zoo.load(reference / "start" / name).embed(["the"]).shape == (1, 32)


def test_googles_records_need_their_own_vocabulary(reference, sample, cli, tmp_path):
    flags = {"data": reference / "records.tfrecord", "encoder": "origin", "output": tmp_path / "out"}
    cli("pretrain", **flags).refused("--vocab")
    cli("pretrain", vocab=sample / "vocab.txt", **flags).refused("records.tfrecord", "not made with the vocabulary")
    flags["vocab"] = reference / "start"
    cli("pretrain", max_length=128, **flags).refused("made at length 64")
    cli("pretrain", masked_lm_prob=0.2, **flags).refused("already masked")
    assert not (tmp_path / "out").exists()
