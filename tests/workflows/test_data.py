import json

import pytest
import tensorflow as tf

import bert_zoo
from bert_zoo.inputs import records
from bert_zoo.workflows import data
from tests import helpers


def rows(folder, split):
    found = records.open_ours(str(folder))
    serialized = tf.data.TFRecordDataset(sorted(map(str, folder.glob(f"{split}-*")))).batch(10**6)
    return {key: value.numpy() for key, value in found.parse(next(iter(serialized))).items()}


@pytest.fixture
def numbered(tmp_path):
    """Document n is made of the word with id n + 5."""
    (tmp_path / "vocab.txt").write_text("\n".join([*helpers.SPECIAL, *(f"w{n}" for n in range(60))]))
    (tmp_path / "corpus.txt").write_text("\n".join(f"w{n} w{n} w{n}\n" * 9 for n in range(60)))
    return {"input": tmp_path / "corpus.txt", "vocab": tmp_path / "vocab.txt", "max_length": 12}


def test_pairs_are_labelled_rightly_and_held_out_documents_stay_out(numbered, tmp_path, monkeypatch):
    monkeypatch.setattr(data, "CHUNK_CHARACTERS", 2000)
    folder = bert_zoo.data(**numbered, eval_fraction=0.2, output=tmp_path / "out")
    assert len(list(folder.glob("train-*"))) == 3
    train, held_out = rows(folder, "train"), rows(folder, "eval")
    used = [set(split["token_ids"].ravel()) - {0, 2, 3} for split in (train, held_out)]
    assert not used[0] & used[1]
    assert used[0] | used[1] == set(range(5, 65))
    assert train["token_ids"].shape[1] == 12
    for ids, segments, mask, is_random in zip(*train.values(), strict=True):
        first, second = ids[segments == 0], ids[(segments == 1) & mask]
        assert (first[0], first[-1], second[-1]) == (2, 3, 3)
        assert (first[1] != second[0]) == is_random


def test_the_same_command_gives_the_same_bytes_and_mends_a_damaged_folder(numbered, tmp_path, cli):
    first, second = (bert_zoo.data(**numbered, output=tmp_path / name) for name in "ab")
    assert helpers.contents(first) == helpers.contents(second)
    assert "nothing is left to do" in cli("data", **numbered, output=first).err
    cli("data", **numbered, seed=1, output=first).refused("seed was 12345, now 1")
    (first / "train-00000.tfrecord").write_bytes(b"")
    cli("pretrain", data=first, encoder="origin", output=tmp_path / "model").refused("train-00000.tfrecord")
    assert cli("data", **numbered, output=first).status == 0
    assert helpers.contents(first) == helpers.contents(second)


@pytest.mark.parametrize(
    ("text", "warning"), [("w1 w2\n\n" * 20, "one sentence long"), ("w1\n" * 20, "huge documents")]
)
def test_a_degenerate_corpus_gets_a_warning(numbered, tmp_path, cli, text, warning):
    numbered["input"].write_text(text)
    assert warning in cli("data", **numbered, output=tmp_path / "out").err


@pytest.mark.parametrize("text", ["", "\n \n", "\u200b\n"])
def test_an_empty_corpus_is_refused(numbered, tmp_path, cli, text):
    numbered["input"].write_text(text)
    cli("data", **numbered, output=tmp_path / "out").refused("corpus.txt", "empty")
    cli("vocab", input=numbered["input"], output=tmp_path / "out").refused("corpus.txt", "empty")
    assert not (tmp_path / "out").exists()


def test_a_learned_vocabulary_keeps_its_casing(tmp_path, cli):
    (tmp_path / "corpus.txt").write_text("The Cat sat.\nIt slept.\n\n" * 9)
    flags = {"input": tmp_path / "corpus.txt", "output": tmp_path / "vocab.txt"}
    assert cli("vocab", "--nolower_case", **flags).status == 0
    cli("vocab", **flags).refused("exists")
    bert_zoo.data(input=flags["input"], vocab=flags["output"], output=tmp_path / "out")
    manifest = json.loads((tmp_path / "out" / "manifest.json").read_text())
    assert (manifest["tokenizer"]["lower_case"], manifest["counts"]["unknown_tokens"]) == (False, 0)
