import itertools
import re
import unicodedata

import hypothesis
import pytest
import tensorflow as tf
from hypothesis import strategies as st

import bert_zoo
from bert_zoo.formatting import template
from bert_zoo.tokenization import tokenizer_files
from bert_zoo.tokenization.bpe import EXACT_WORD_BYTES, BytePair, byte_symbols
from bert_zoo.tokenization.wordpiece import WordPiece, split_words
from tests import helpers

# Characters whose category is the same in Python's, RE2's and Rust's Unicode tables.
CHARACTERS = st.characters(codec="utf-8").filter(
    lambda c: unicodedata.ucd_3_2_0.category(c) == unicodedata.category(c) != "Cn"
)
HARD = st.sampled_from([*" \t\n\r\x00\x85\xa0\u2028\u3000\u200b\u0301\ue000'.#aaasΣİß६猫😀", "'ll", "  ", "\n\n"])
TEXTS = st.lists(st.lists(HARD | CHARACTERS, max_size=25).map("".join), min_size=1, max_size=20)


def words(text, lower_case=True):
    return [word.decode() for word in split_words(tf.constant([text]), lower_case, lower_case).to_list()[0]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Héllo, WORLD!", "hello , world !"),
        ("don't 3.14", "don ' t 3 . 14"),
        ("a$b^c", "a $ b ^ c"),
        ("€5 ±2 a©b", "€5 ±2 a©b"),
        ("BERT模型2024年", "bert 模 型 2024 年"),
        ("你好，世界。", "你 好 ， 世 界 。"),
        ("ＡＢ１２", "ａｂ１２"),
        ("[MASK] ##ing", "[ mask ] # # ing"),
        ("hi😀!", "hi😀 !"),
        ("a\u200bb\u00adc\ufffdd\x00e", "abcde"),
        ("a\u00a0b\u3000c\u2028d", "a b c d"),
        ("a\x0bb\x0cc\x85d", "abcd"),
        ("がぎ カナ", "かき カナ"),
        ("한글", "\u1112\u1161\u11ab\u1100\u1173\u11af"),
        ("İß ΟΔΟΣ", "iß οδο\u03c2"),
        ("a≠b", "a = b"),
        ("\uf900", "\u8c48"),
        ("a\u0301 \u0301", "a"),
        ("a\ue000b", "a\ue000b"),
    ],
)
def test_words_are_googles(text, expected):
    assert words(text) == expected.split(" ")


def test_cased_words():
    assert words("Héllo, WORLD! a≠b", lower_case=False) == ["Héllo", ",", "WORLD", "!", "a≠b"]


def plain_words(text, lower_case):
    """Google's steps, in Python's own string functions."""
    text = "".join(c for c in text if c in "\t\n\r" or (unicodedata.category(c) not in ("Cc", "Cf") and c != "\ufffd"))
    text = re.sub(
        "([\u4e00-\u9fff\u3400-\u4dbf\U00020000-\U0002a6df\uf900-\ufaff\U0002f800-\U0002fa1f])", r" \1 ", text
    )
    if lower_case:
        text = unicodedata.normalize("NFD", " ".join(word.lower() for word in text.split()))
        text = "".join(c for c in text if unicodedata.category(c) != "Mn")
    alone = (unicodedata.category(c)[0] == "P" or (c.isascii() and not c.isalnum()) for c in text)
    return "".join(f" {c} " if split else c for c, split in zip(text, alone, strict=True)).split()


@pytest.fixture(scope="module", params=[True, False], ids=["uncased", "cased"])
def letters(request):
    pieces = [*"aAsSlΣσςiß'.,#猫", "aa", "ll"]
    return WordPiece([*WordPiece.SPECIAL.values(), *pieces, *(f"##{piece}" for piece in pieces)], "", request.param)


@hypothesis.given(TEXTS | st.lists(st.text("aAsSl ,.'\t\x00\x1f", max_size=12), max_size=9))
@hypothesis.example(["aΣ.a aΣ猫 aΣ, a.Σ", "猫\u0301a", "a" * 201 + ".", "A" * 200 + ",a", ""])
def test_remembered_words_give_the_graphs_ids(letters, texts):
    assert letters.lists(texts) == letters(texts).to_list()


@hypothesis.given(TEXTS, st.booleans())
def test_words_of_any_text(texts, lower_case):
    actual = split_words(tf.constant(texts), lower_case, lower_case).to_list()
    assert [list(map(bytes.decode, row)) for row in actual] == [plain_words(text, lower_case) for text in texts]


def test_pieces_are_greedy_and_whole_words_are_unknown():
    tokens = [*helpers.SPECIAL, "un", "##aff", "##able", "a", "##a", "ab", "abc", "##cd", "я", "##я"]
    texts = ["unaffable", "unaffablex able abcd", "a" * 200, "a" * 201, "я" * 200, "я" * 201, "[MASK]", b"a\xffb"]
    assert [[tokens[i] for i in row] for row in WordPiece(tokens, "", True)(texts).to_list()] == [
        ["un", "##aff", "##able"],
        ["[UNK]"] * 3,
        ["a"] + ["##a"] * 199,
        ["[UNK]"],
        ["я"] + ["##я"] * 199,
        ["[UNK]"],
        ["[UNK]"] * 3,
        ["ab"],
    ]


@pytest.mark.parametrize(("newline", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig"), ("\r\n", "utf-16")])
def test_an_id_is_a_line_number(tmp_path, newline, encoding):
    tokens = [*helpers.SPECIAL, "a", "\u2028", "##\u2028", "b", "a"]
    (tmp_path / "vocab.txt").write_bytes(newline.join(tokens).encode(encoding))
    tokenizer = WordPiece.read(tmp_path / "vocab.txt", None)
    assert tokenizer(["A b"]).to_list() == [[9, 8]]
    assert tokenizer.tokens == tokens


def test_the_real_chinese_vocabulary(real):
    tokenizer = WordPiece.read(real / "data" / "vocab" / "bert-base-chinese" / "vocab.txt", None)
    assert (tokenizer.size, tokenizer.lower_case) == (21_128, True)
    assert tokenizer(["你好，世界。"]).to_list() == [[872, 1962, 8024, 686, 4518, 511]]


def test_a_vocabulary_with_capitals_is_cased():
    for small, capital in ("aA", "яЯ"):
        assert WordPiece([*helpers.SPECIAL, small, capital], "", None)([f"{capital} {small}"]).to_list() == [[6, 5]]


def test_a_vocabulary_needs_its_special_tokens():
    with pytest.raises(bert_zoo.UserError, match=r"words.txt.*\[MASK\]"):
        WordPiece(helpers.SPECIAL[:4], "words.txt", True)


@hypothesis.given(TEXTS)
@hypothesis.example(["", "aaaaaaaaa aaaaa", "a  \n\n b ", "x\x00y ६ 's"])
@hypothesis.example([""])
def test_byte_pairs_equal_hugging_faces(byte_pair, texts):
    ours, peer = byte_pair
    assert ours(texts).to_list() == [row.ids for row in peer.encode_batch(texts)]


def test_byte_pairs_never_read_a_special_token(byte_pair):
    assert not set(byte_pair[0](["<mask> </s>"]).to_list()[0]) & set(byte_pair[0].special.values())


def test_a_very_long_word_starts_exactly_and_loses_no_byte(byte_pair):
    ours, peer = byte_pair
    exact, long = "as" * (EXACT_WORD_BYTES // 2), "aaas猫" * 3000
    rows = ours([exact, f"it {long} we'll {long}a", ""]).to_list()
    assert rows[0] == peer.encode(exact).ids
    assert rows[1][:200] == peer.encode(f"it {long}").ids[:200]
    assert [peer.decode(row) for row in rows[1:]] == [f"it {long} we'll {long}a", ""]


def test_only_the_start_of_a_huge_text_is_tokenized_for_a_template(byte_pair):
    ours, _ = byte_pair
    texts = ["as", "it's 猫猫 sas " * 9000, " 😀" * 60_000, "", "a" * 99_999]
    whole = ours(texts).to_list()
    leading = ours.leading_ids(tf.constant(texts), 50).to_list()
    assert [row[:50] for row in leading] == [row[:50] for row in whole]
    assert len(leading[1]) < len(whole[1]) / 4
    rows = template.Formatter(ours, template.plain_template(pair=False), 50)([tf.constant(texts)])
    assert [row[1:-1] for row in rows["token_ids"].to_list()] == [row[:48] for row in whole]
    assert rows["truncated"].numpy().tolist() == [False, True, True, False, True]


def test_a_prefix_grows_until_it_has_enough_tokens():
    runs = ["a" * 2**power for power in range(7)]
    tokens = [*BytePair.SPECIAL.values(), "Ġ", *runs]
    tokenizer = BytePair({token: index for index, token in enumerate(tokens)}, [(run, run) for run in runs[:-1]], "")
    texts = tf.constant([f" {runs[-1]}" * 9000, " a" * 50_000])
    leading = tokenizer.leading_ids(texts, 500).to_list()
    assert [row[:500] for row in leading] == [row[:500] for row in tokenizer(texts).to_list()]
    assert len(leading[0]) < 4000
    assert len(leading[1]) < 13_000  # its first prefix was enough


def test_the_rounds_of_merging_do_not_grow_with_a_word(monkeypatch):
    """Each pair of this word has a rule of its own, so that merging it whole would take a round for each."""
    letters = [chr(code) for code in (*range(65, 91), *range(97, 123))]
    merges = list(itertools.product(letters[:26], letters[26:])) + list(itertools.product(letters[26:], letters[26:]))
    tokens = [*BytePair.SPECIAL.values(), *letters, *map("".join, merges)]
    tokenizer = BytePair({token: index for index, token in enumerate(tokens)}, merges, "")
    rounds, merge_once = tf.Variable(0), tokenizer._merge_once

    def counting(*arguments):
        rounds.assign_add(1)
        return merge_once(*arguments)

    monkeypatch.setattr(tokenizer, "_merge_once", counting)
    tokenizer(["".join(map("".join, merges))])
    assert 400 < int(rounds) <= EXACT_WORD_BYTES // 2 + 20 < len(merges) / 2


def test_tokenizers_that_are_alike_share_their_tables():
    first, same, other = (WordPiece([*helpers.SPECIAL, word], "", True) for word in ("a", "a", "b"))
    assert first.tables[0] is same.tables[0] is not other.tables[0]


def test_stored_files_that_cannot_be_used_are_refused_with_the_cause(lettered, tmp_path):
    description = tokenizer_files.write(lettered[0], tmp_path)
    assert description.keys() == {"type", "lower_case", "strip_accents", "size", "sha256"}
    for change in ({"type": "morse"}, {"normalizer": ["morse"]}):
        with pytest.raises(bert_zoo.UserError, match="'morse', which needs a newer release"):
            tokenizer_files.read(tmp_path, description | change)
    for content, cause in ((b"\xff", "damaged"), ("\n".join(helpers.SPECIAL).encode(), "has changed")):
        (tmp_path / "vocab.txt").write_bytes(content)
        with pytest.raises(bert_zoo.UserError, match=cause):
            tokenizer_files.read(tmp_path, description)


def test_data_of_another_casing_is_refused(lettered):
    with pytest.raises(bert_zoo.UserError, match=r"casing \(cased, accents kept\) is not that of the model \(lower"):
        tokenizer_files.check_same(lettered[0], "the data", lettered[1], "the model")


def test_tokens_are_spelled_without_their_marks(byte_pair, lettered):
    ours, _ = byte_pair
    assert "".join(map(ours.spelling, ours.word_ids("猫猫"))) == "猫猫"
    assert ours.word_starts[ours.ids["Ġaaa"]] == "aaa"
    assert ours.ids["a"] not in ours.word_starts
    assert lettered[0].spelling(lettered[0].ids["##aa"]) == "aa"
    assert set(lettered[0].word_starts.values()) == {"a", "aa", "s", "i", "ß", "e", "x", "猫", "."}


@hypothesis.given(TEXTS, st.sampled_from(["lower", "cased", "bpe"]))
@hypothesis.example(["İß ΟΔΟΣ e\u0301x 한글", "", "a" * 201 + " aa\x00a\u200bs 猫😀"], "lower")
def test_each_token_knows_its_place_in_the_text(byte_pair, lettered, texts, kind):
    tokenizer = byte_pair[0] if kind == "bpe" else lettered[kind == "lower"]
    ids, starts, ends = (each.to_list() for each in tokenizer.spans(tf.constant(texts)))
    assert ids == tokenizer(texts).to_list()
    spelling = {index: token for token, index in tokenizer.ids.items()}
    for text, *row in zip(texts, ids, starts, ends, strict=True):
        assert row[1] == sorted(row[1])
        for token, start, end in zip(*row, strict=True):
            cut = text.encode()[start:end].decode()  # whole characters
            if kind == "bpe":
                assert bytes(byte_symbols().index(symbol) for symbol in spelling[token]) in cut.encode()
            elif token != tokenizer.special["unk"]:
                assert spelling[token].removeprefix("##") in "".join(plain_words(cut, kind == "lower"))
                assert cut[0] != " " != cut[-1]


@pytest.fixture(scope="module")
def lettered():
    tokens = [
        *helpers.SPECIAL,
        *(prefix + piece for piece in ("a", "aa", "s", "i", "ß", "e", "x") for prefix in ("", "##")),
    ]
    return [WordPiece([*tokens, "猫", "."], "", lower_case) for lower_case in (False, True)]


def test_many_tokenizers_do_not_look_like_retracing(caplog):
    for _ in range(6):
        assert WordPiece([*helpers.SPECIAL, "a"], "", True).lists(["a"]) == [[5]]
    assert "retracing" not in caplog.text
