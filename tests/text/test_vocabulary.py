import json
import random

import pytest
import tokenizers

import bert_zoo
from bert_zoo.store import loading
from bert_zoo.tokenization import vocabulary
from bert_zoo.tokenization.piece_learning import by_googles_search
from bert_zoo.tokenization.wordpiece import WordPiece
from tests import helpers
from tests.fileio.planted import Planted

THAI_WORDS = ["ข้าว", "ขาว", "ข่าว"]
HINDI_WORDS = ["कुल", "कल", "कूल"]


def learned(tmp_path, text, **flags):
    (tmp_path / "corpus.txt").write_text(text)
    return bert_zoo.vocab(input=tmp_path / "corpus.txt", output=tmp_path / "out" / "vocab.txt", **flags)


def distinct_ids(tokenizer, words):
    ids = tokenizer.lists(words)
    assert all(tokenizer.special["unk"] not in row for row in ids)
    return len(set(map(tuple, ids)))


def test_a_learned_vocabulary_covers_chinese_and_keeps_to_its_size():
    chinese = "".join(map(chr, range(0x4E00, 0x4E00 + 1500)))
    texts = [chinese, "Walking talking walked talked, walking."] * 20
    tokenizer = vocabulary.learn_tokenizer(texts, 1560, True, "")
    assert tokenizer.size <= 1560
    assert tokenizer.special["unk"] not in tokenizer([chinese, "kid, tending"]).values.numpy()
    assert len(tokenizer(["walking"]).values) == 1
    assert vocabulary.learn_tokenizer(texts, 20, True, "").size <= 20


def made_up_words(count):
    """Words in which many pairs of letters are equally common."""
    rng = random.Random(0)
    return " ".join("".join(rng.choices("abcdefghijklmnop", k=5)) for _ in range(count))


def test_the_same_text_gives_the_same_tokens_in_the_same_order():
    texts = [made_up_words(300)] * 2
    learned_tokens = {tuple(vocabulary.learn_tokenizer(texts, 200, True, "").tokens) for _ in range(5)}
    assert [len(set(tokens)) for tokens in learned_tokens] == [200]


@pytest.mark.slow
def test_it_is_more_compact_than_the_trainer_of_the_tokenizers_library(real):
    seen, unseen = ((real / f"data/corpus/en/wiki_0{number}.txt").read_text().splitlines() for number in (0, 1))
    peer = tokenizers.BertWordPieceTokenizer()
    peer.train_from_iterator(seen, 4000, show_progress=False)
    theirs = sum(map(len, peer.encode_batch(unseen, add_special_tokens=False)))
    assert len(vocabulary.learn_tokenizer(seen, 4000, True, "")(unseen).values) < theirs


def test_a_run_resumes_with_the_pieces_of_the_learner_that_it_began_with(tmp_path, monkeypatch):
    rows = (f"{word} {word},{index % 2}\n" for index, word in enumerate(made_up_words(40).split()))
    (tmp_path / "train.csv").write_text("text,label\n" + "".join(rows))
    flags = {"train": tmp_path / "train.csv", "encoder": "origin", "set": helpers.ONE_BLOCK, "dev_fraction": 0}
    learn = vocabulary.learn
    with monkeypatch.context() as patch:
        patch.setattr(vocabulary, "learn", lambda counts, size, _: learn(counts, size, by_googles_search))
        bert_zoo.finetune(**flags, steps=1, output=tmp_path / "run")
    first_tokens = (tmp_path / "run" / "vocab.txt").read_text().split()
    bert_zoo.finetune(**flags, steps=2, output=tmp_path / "run")
    assert helpers.metrics(tmp_path / "run")[-1]["step"] == 2
    assert (tmp_path / "run" / "vocab.txt").read_text().split() == first_tokens
    assert first_tokens != list(vocabulary.learn_tokenizer([made_up_words(40)] * 2, 8000, True, "").tokens)


@pytest.mark.parametrize("words", [THAI_WORDS, HINDI_WORDS, ["かき", "かぎ", "がき"], ["ma", "mạ", "má"]])
def test_marks_that_tell_words_apart_are_kept(words):
    tokenizer = vocabulary.learn_tokenizer(["The cat sat."] * 50 + words, 100, True, "")
    assert distinct_ids(tokenizer, [*words, "the", "The"]) == 4


def test_other_text_loses_its_accents_as_in_bert():
    texts = ["Café déjà vu, a≠b \u0301 İstanbul ΟΔΟΣ 한글 cafe"] * 200 + ["ข้าว"]
    counts, strip_accents = vocabulary.count_and_choose_accents(texts, lower_case=True)
    assert strip_accents
    assert list(counts.items()) == list(vocabulary.count_words(texts, True, True).items())


@pytest.mark.parametrize("lower_case", [None, False])
def test_the_casing_travels_with_the_vocabulary(tmp_path, lower_case):
    """These scripts have no capitals, so the tokens do not tell the casing."""
    path = learned(tmp_path, " ".join(THAI_WORDS + HINDI_WORDS), lower_case=lower_case)
    for source in (path, path.parent):
        tokenizer = loading.open_tokenizer(str(source))
        assert tokenizer.lower_case == (lower_case is None)
        assert distinct_ids(tokenizer, THAI_WORDS + HINDI_WORDS) == 6
    assert loading.open_tokenizer(str(path), lower_case=not tokenizer.lower_case).lower_case != tokenizer.lower_case


def test_the_real_thai_and_hindi_case(real, tmp_path):
    path = bert_zoo.vocab(input=real / "cases" / "thai-hindi.txt", output=tmp_path / "vocab.txt")
    assert distinct_ids(loading.open_tokenizer(str(path)), THAI_WORDS) == 3


def test_a_replaced_vocabulary_does_not_take_the_old_casing(tmp_path, caplog):
    path = learned(tmp_path, "the cat")
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert loading.open_tokenizer(str(path)).lower_case
    assert "has changed" not in caplog.text
    path.write_text("\n".join([*helpers.SPECIAL, "Cat"]))
    assert not loading.open_tokenizer(str(path)).lower_case
    assert "has changed since `vocab` wrote it" in caplog.text


def test_the_users_files_stay_whole(tmp_path, cli):
    path = learned(tmp_path, "the cat")
    planted = Planted(path.parent, "config.json")
    flags = {"input": tmp_path / "corpus.txt", "overwrite": True}
    assert cli("vocab", output=path, **flags).status == 0
    cli("vocab", output=flags["input"], **flags).refused("also an input")
    cli("vocab", output=path, extend=path, **flags).refused("also an input")
    cli("vocab", output=path, extend=path.parent, **flags).refused("part of the model")
    planted.assert_whole()

    casing_file = path.with_name("vocab.txt.casing.json")
    casing_file.write_text("mine")
    cli("vocab", output=path, **flags).refused("vocab.txt.casing.json", "did not write")
    assert casing_file.read_text() == "mine"
    assert loading.open_tokenizer(str(path)).lower_case


def test_only_the_text_of_a_table_is_learned_from(tmp_path):
    rows = [{"id": "77", "url": "qqq", "body": "the cat sat"}] * 5
    (tmp_path / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    path = bert_zoo.vocab(input=tmp_path / "rows.jsonl", text_column="body", output=tmp_path / "vocab.txt")
    assert set("".join(path.read_text().split()[5:])) == set("#thecas")


def test_an_extension_keeps_the_special_tokens_and_casing_of_its_base(tmp_path, cli):
    base = tmp_path / "mpnet"
    base.mkdir()
    (base / "vocab.txt").write_text("\n".join(["<s>", "<pad>", "</s>", "[UNK]", "<mask>", "a"]))
    (base / "config.json").write_text(json.dumps({"model_type": "mpnet"}))
    (base / "tokenizer_config.json").write_text(json.dumps({"do_lower_case": True, "strip_accents": False}))
    extended = loading.open_tokenizer(str(learned(tmp_path, "Été été", extend=base)))
    assert isinstance(extended, WordPiece)
    assert (extended.special["cls"], extended.lists(["ÉTÉ a"])) == (0, [[extended.ids["été"], 5]])

    (base / "added_tokens.json").write_text(json.dumps({"yak": 6}))
    cli("vocab", input=tmp_path / "corpus.txt", extend=base, output=tmp_path / "more.txt").refused("added tokens")


def test_a_second_run_does_not_learn_from_the_first(tmp_path):
    (tmp_path / "corpus.txt").write_text("the cat sat")
    first = bert_zoo.vocab(input=tmp_path, output=tmp_path).read_text()
    assert bert_zoo.vocab(input=tmp_path, output=tmp_path, overwrite=True).read_text() == first
