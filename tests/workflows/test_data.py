import json
import re
import shutil

import numpy as np
import pytest
import tensorflow as tf

import bert_zoo
from bert_zoo.corpus import records, sharding
from bert_zoo.fileio import ledger, ledger_file
from bert_zoo.tokenization import word_boundaries
from tests import helpers
from tests.fileio.planted import Planted, unrecorded
from tests.parity import tiny_checkpoints


def rows(folder, split):
    found = records.open_ours(str(folder))
    serialized = tf.data.TFRecordDataset(sorted(map(str, folder.glob(f"{split}-*")))).batch(10**6)
    return {key: value.numpy() for key, value in found.parse(next(iter(serialized))).items()}


def contents(folder):
    """The bytes of every file but the ledger, which tells the history of the folder."""
    return {path: data for path, data in helpers.contents(folder).items() if not ledger_file.is_ours(path.name)}


def shards(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*.tfrecord")}


def manifest(folder):
    return json.loads((folder / "manifest.json").read_text())


def reported_tokens(log):
    return int(re.search(r"([\d,]+) of the tokens .* are stored", log)[1].replace(",", ""))


@pytest.fixture
def numbered(tmp_path):
    """Document n is made of the word with id n + 5."""
    (tmp_path / "vocab.txt").write_text("\n".join([*helpers.SPECIAL, *(f"w{n}" for n in range(60))]))
    (tmp_path / "corpus.txt").write_text("\n".join(f"w{n} w{n} w{n}\n" * 9 for n in range(60)))
    return {"input": tmp_path / "corpus.txt", "vocab": tmp_path / "vocab.txt", "max_length": 12}


def test_pairs_are_labelled_rightly_and_held_out_documents_stay_out(numbered, tmp_path, monkeypatch):
    monkeypatch.setattr(sharding, "CHUNK_CHARACTERS", 2000)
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
    assert contents(first) == contents(second)
    assert "nothing is left to do" in cli("data", **numbered, output=first).err
    cli("data", **numbered, seed=1, output=first).refused("seed was 12345, now 1")
    (first / "train-00000.tfrecord").write_bytes(b"")
    cli("pretrain", data=first, encoder="origin", output=tmp_path / "model").refused("train-00000.tfrecord")
    assert cli("data", **numbered, output=first).status == 0
    assert contents(first) == contents(second)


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
    stored = manifest(tmp_path / "out")
    assert (stored["tokenizer"]["lower_case"], stored["counts"]["unknown_tokens"]) == (False, 0)


def test_a_stopped_run_keeps_its_finished_shards(numbered, tmp_path, cli, monkeypatch):
    monkeypatch.setattr(sharding, "CHUNK_CHARACTERS", 1000)
    whole, write, written = bert_zoo.data(**numbered, output=tmp_path / "whole"), records.write_shard, []

    def write_until_the_third(path, *arguments):
        written.append(path.name)
        if written.count("train-00002.tfrecord") == 1 and path.name == "train-00002.tfrecord":
            raise KeyboardInterrupt
        return write(path, *arguments)

    monkeypatch.setattr(records, "write_shard", write_until_the_third)
    assert cli("data", **numbered, output=tmp_path / "out").status == 130
    cli("pretrain", data=tmp_path / "out", encoder="origin", output=tmp_path / "model").refused("run it again")
    assert "2 chunks are written" in cli("data", **numbered, output=tmp_path / "out").err
    assert written.count("train-00001.tfrecord") == 1
    assert contents(tmp_path / "out") == contents(whole)


@pytest.mark.slow
@pytest.mark.parametrize(
    "engine", [{"workers": 2}, {"runner": "DirectRunner", "beam_options": "--direct_num_workers=1"}]
)
def test_processes_and_beam_give_the_same_shards(numbered, tmp_path, cli, monkeypatch, engine):
    if "runner" in engine:
        pytest.importorskip("apache_beam")
        cli("data", **numbered, runner="DirectRunner", beam_options="--porject=x", output=tmp_path / "x").refused(
            "porject"
        )
    monkeypatch.setattr(sharding, "CHUNK_CHARACTERS", 2000)
    monkeypatch.setattr(sharding, "GROUP_BYTES", 5000)
    shutil.copy(numbered["input"], tmp_path / "corpus2.txt")
    flags = numbered | {"input": tmp_path / "corpus*.txt", "eval_fraction": 0.2}
    alone = contents(bert_zoo.data(**flags, output=tmp_path / "alone"))
    assert len(alone) == 3 + 2 * 6
    assert contents(bert_zoo.data(**flags, **engine, output=tmp_path / "spread")) == alone
    assert unrecorded(tmp_path / "spread") == []


def test_chinese_words_are_marked_and_single_texts_train_without_a_pair_head(tmp_path, cli):
    tokens = [*helpers.SPECIAL, *"我们喜欢北京的。", "cat", "##s"]
    (tmp_path / "vocab.txt").write_text("\n".join(tokens))
    (tmp_path / "corpus.txt").write_text("我们喜欢北京的cats。\n" * 3)
    flags = {"input": tmp_path / "corpus.txt", "vocab": tmp_path / "vocab.txt", "max_length": 22, "short_seq_prob": 0}
    folder = bert_zoo.data(**flags, whole_word_masking=True, next_sentence=False, output=tmp_path / "out")
    found = rows(folder, "train")
    spelled = [
        "".join(("" if inner else " ") + tokens[token] for token, inner in zip(ids[mask], continues, strict=False))
        for ids, mask, continues in zip(found["token_ids"], found["padding_mask"], found["continues"], strict=True)
    ]
    assert sorted(spelled, key=len) == [f" [CLS]{' 我们 喜欢 北京 的 cat##s 。' * count} [SEP]" for count in (1, 2)]
    assert not found["segment_ids"][found["padding_mask"]].any()
    flags = {"data": folder, "encoder": "origin", "set": helpers.TINY, "steps": 2, "output": tmp_path / "model"}
    cli("pretrain", "--next_sentence", **flags).refused("needs pairs")
    assert cli("pretrain", **flags).status == 0
    (last,) = helpers.metrics(tmp_path / "model")
    assert last["loss"] == last["masked_lm_loss"]
    assert "next_sentence/bias" not in helpers.weights(tmp_path / "model")


def test_byte_pairs_have_words_too(byte_pair):
    ids = word_boundaries.marked(byte_pair[0], ["sass we", "北京的"])
    assert [sum(token >= 0 for token in row) for row in ids] == [2, 2]
    assert [[max(token, ~token) for token in row] for row in ids] == byte_pair[0](["sass we", "北京的"]).to_list()


def test_an_extended_vocabulary_keeps_the_old_ids_and_rows(pretrained, sample, tmp_path, cli):
    (corpus := tmp_path / "corpus.txt").write_text("the cats is 鲸 .\nit is yak .\n\n" * 9)
    vocab = bert_zoo.vocab(input=corpus, extend=pretrained, output=tmp_path / "vocab.txt")
    old, new = (path.read_text().split() for path in (sample / "vocab.txt", vocab))
    assert new[: len(old)] == old
    assert {"cats", "鲸", "yak"} <= set(new[len(old) :])
    data = bert_zoo.data(input=corpus, vocab=vocab, max_length=16, output=tmp_path / "records")
    grown = helpers.weights(bert_zoo.pretrain(model=pretrained, data=data, steps=0, output=tmp_path / "out"))
    for name, before in helpers.weights(pretrained).items():
        np.testing.assert_array_equal(grown[name][: len(before)], before)
    table = grown["encoder/embeddings/words"]
    np.testing.assert_allclose(table[new.index("cats")], table[[old.index("cat"), old.index("##s")]].mean(0))
    flags = {"model": pretrained, "output": tmp_path / "mixed"}
    cli("pretrain", **flags, data=f"{data},{sample}/records", weights="1,2").refused("its vocabulary")
    cli("pretrain", **flags, data=data, weights="1,2").refused("--weights")


@pytest.fixture
def prose(tmp_path):
    """Twelve documents of nine sentences, in which no word comes twice, and the flags for a vocabulary of them."""
    words = iter(f"W{number}" for number in range(12 * 9 * 4))
    documents = [[" ".join(next(words) for _ in range(4)) + "." for _ in range(9)] for _ in range(12)]
    (tmp_path / "vocab.txt").write_text("\n".join([*helpers.SPECIAL, ".", *(f"w{n}" for n in range(12 * 9 * 4))]))
    (tmp_path / "sentences.txt").write_text("\n\n".join("\n".join(sentences) for sentences in documents))
    (tmp_path / "paragraphs.txt").write_text("\n\n".join(" ".join(sentences) for sentences in documents))
    rows = [json.dumps({"id": n, "text": " ".join(sentences)}) for n, sentences in enumerate(documents)]
    (tmp_path / "rows.jsonl").write_text("\n".join(rows))
    return {"vocab": tmp_path / "vocab.txt", "max_length": 20}


def test_paragraphs_and_rows_give_the_records_of_their_sentences(prose, tmp_path):
    expected = shards(bert_zoo.data(**prose, input=tmp_path / "sentences.txt", output=tmp_path / "expected"))
    for name in ("paragraphs.txt", "rows.jsonl"):
        assert shards(bert_zoo.data(**prose, input=tmp_path / name, output=tmp_path / f"from {name}")) == expected


def test_the_report_counts_the_tokens_that_are_stored(prose, tmp_path, cli):
    flags = prose | {"input": tmp_path / "paragraphs.txt", "eval_fraction": 0}
    result = cli("data", **flags, output=tmp_path / "pairs")
    stored = rows(tmp_path / "pairs", "train")
    is_random_text = (stored["segment_ids"] == 1) & (stored["is_random"][:, None] == 1)
    assert reported_tokens(result.err) == ((stored["token_ids"] > 4) & ~is_random_text).sum()
    assert reported_tokens(result.err) > 0.8 * 540
    assert "warning" not in result.err
    assert reported_tokens(cli("data", "--nonext_sentence", **flags, output=tmp_path / "single").err) == 540
    unsplit = cli("data", "--nosplit_sentences", **flags, output=tmp_path / "unsplit")
    assert reported_tokens(unsplit.err) < 0.25 * 540
    assert "of the tokens are cut" in unsplit.err


def test_a_folder_that_was_begun_line_by_line_is_finished_so(prose, tmp_path, cli, monkeypatch):
    """The folder is as an earlier release left it: no ledger, no `reading` in run.json, no coverage in receipts."""
    monkeypatch.setattr(sharding, "CHUNK_CHARACTERS", 1000)
    (tmp_path / "corpus" / "drafts").mkdir(parents=True)
    shutil.copy(tmp_path / "paragraphs.txt", tmp_path / "corpus")
    flags = prose | {"input": tmp_path / "corpus", "output": tmp_path / "out"}
    expected = shards(bert_zoo.data(**flags | {"output": tmp_path / "whole"}, split_sentences=False))
    with monkeypatch.context() as patch:
        patch.setattr(sharding.ShardWriter, "write", stopping_at_the_second_chunk(sharding.ShardWriter.write))
        assert cli("data", "--nosplit_sentences", **flags).status == 130
    (tmp_path / "out" / ledger.FILE_NAME).unlink()
    helpers.store_as_version_1(tmp_path / "out", without=["split_sentences", "formats"])
    receipt = tmp_path / "out" / ".receipts" / "00000-00000.json"
    receipt.write_text(
        json.dumps({key: value for key, value in json.loads(receipt.read_text()).items() if key != "coverage"})
    )

    cli("data", "--split_sentences", **flags).refused("split_sentences was False", "--overwrite")
    assert "1 chunks are written" in cli("data", **flags).err
    assert shards(tmp_path / "out") == expected
    assert not receipt.parent.exists()


def stopping_at_the_second_chunk(write):
    def write_or_stop(self, chunk):
        if chunk.number == 1:
            raise KeyboardInterrupt
        return write(self, chunk)

    return write_or_stop


def test_overwrite_leaves_the_users_files_and_the_corpus(numbered, tmp_path, cli):
    folder = bert_zoo.data(**numbered, output=tmp_path / "out")
    assert unrecorded(folder) == []
    planted = Planted(folder, "train-mine.tfrecord", "eval-old.tfrecord", "merges.txt", ".receipts/taxes.json")
    corpus = shutil.copy(numbered["input"], folder)
    assert cli("data", **numbered | {"input": corpus}, eval_fraction=0, overwrite=True, output=folder).status == 0
    planted.assert_whole()
    assert not (folder / "eval-00000.tfrecord").exists()
    assert (folder / "corpus.txt").read_text() == numbered["input"].read_text()
    flags = numbered | {"vocab": folder / "vocab.txt"}
    cli("data", **flags, overwrite=True, output=folder).refused("overwrite the input")


def test_the_vocabulary_and_the_output_inside_the_corpus_folder_are_not_read(numbered, tmp_path, cli):
    (folder := tmp_path / "corpus").mkdir()
    shutil.copy(numbered["input"], folder)
    vocab = bert_zoo.vocab(input=folder, output=folder / "vocab.txt")
    flags = {"input": folder, "vocab": vocab, "output": folder / "records"}
    assert "Read 60 documents" in cli("data", **flags).err
    assert "nothing is left to do" in cli("data", **flags).err


@pytest.mark.parametrize(
    ("name", "language", "sentences"),
    [("wikiextractor-tags.txt", "uncased", 30 * 4 * 6), ("wikiextractor.jsonl", "chinese", 180)],
)
def test_both_outputs_of_wikiextractor(real, tmp_path, name, language, sentences):
    vocab = real / "data" / "vocab" / f"bert-base-{language}" / "vocab.txt"
    counts = manifest(bert_zoo.data(input=real / "cases" / name, vocab=vocab, output=tmp_path / "out"))["counts"]
    assert (counts["documents"], counts["sentences"], counts["unknown_tokens"]) == (30, sentences, 0)
    learned = bert_zoo.vocab(input=real / "cases" / name, output=tmp_path / "vocab.txt").read_text().split()
    assert {"url", "doc", "{", "<", "\\"}.isdisjoint(learned)


@pytest.mark.parametrize("lower_case", [True, False])
def test_thai_marks_and_the_casing_reach_the_records(real, tmp_path, lower_case):
    corpus = real / "cases" / "thai-hindi.txt"
    vocab = bert_zoo.vocab(input=corpus, lower_case=lower_case, output=tmp_path / "vocab.txt")
    folder = bert_zoo.data(input=corpus, vocab=vocab, output=tmp_path / "out")
    assert (manifest(folder)["tokenizer"]["lower_case"], manifest(folder)["counts"]["unknown_tokens"]) == (
        lower_case,
        0,
    )
    ids = records.open_ours(str(folder)).tokenizer.lists(["แมวสีข้าว", "แมวสีขาว", "แมวสีข่าว"])
    assert len(set(map(tuple, ids))) == 3


@pytest.mark.slow
def test_a_tokenizer_that_older_releases_would_misread_raises_the_version(sample, transformers, tmp_path):
    model = tiny_checkpoints.save(tmp_path / "model", "xlm-roberta")
    folder = bert_zoo.data(input=sample / "corpus.txt", vocab=model, max_length=16, output=tmp_path / "out")
    assert manifest(folder)["format_version"] == 3
    assert unrecorded(folder) == []
    flags = {"steps": 1, "batch_size": 2, "max_eval_steps": 1}
    bert_zoo.pretrain(model=model, data=folder, **flags, output=tmp_path / "trained")
    assert json.loads((tmp_path / "trained" / "zoo.json").read_text())["family"] == "xlm-roberta"
