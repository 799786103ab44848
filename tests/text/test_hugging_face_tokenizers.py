"""Tiny tokenizers that the `tokenizers` library made, and the tokenizers of real checkpoints."""

import io
import json
import unicodedata

import pytest
import tensorflow as tf
import tokenizers
from tokenizers import AddedToken, models, normalizers, pre_tokenizers, processors, trainers

import bert_zoo
from bert_zoo.formatting.template import plain_template
from bert_zoo.serving import saved_model
from bert_zoo.store.foreign import hf_tokenizer
from bert_zoo.store.foreign.hub import open_repository
from bert_zoo.tokenization import tokenizer_files, word_boundaries
from bert_zoo.tokenization.bpe import BytePair
from bert_zoo.tokenization.sentence_piece import SentencePiece
from bert_zoo.tokenization.wordpiece import WordPiece
from tests import helpers
from tests.text import peers

CORPUS = peers.hard_strings(300)
BERT_SPECIAL = list(WordPiece.SPECIAL.values())
ROBERTA_SPECIAL = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
ADDED = [
    AddedToken("Covid19", normalized=True),
    AddedToken("Covid", normalized=True),
    AddedToken("北京", normalized=True),
    AddedToken("   ", normalized=False),
    AddedToken("[E1]", special=True, normalized=False),
    AddedToken("<left>", special=True, normalized=False, lstrip=True),
    AddedToken("a.b*", normalized=False, rstrip=True),
]
ADDED_SPELLINGS = ("Covid19", "Covid", "COVID1", "[E1]", "[e1]", "<left>", "a.b*")


def wordpiece(normalizer, added=()):
    peer = tokenizers.Tokenizer(models.WordPiece(unk_token="[UNK]"))
    peer.normalizer = normalizer
    peer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    peer.train_from_iterator(CORPUS, trainers.WordPieceTrainer(special_tokens=BERT_SPECIAL, show_progress=False))
    peer.add_tokens(list(added))
    return peer


def byte_pair(normalizer=None, add_prefix_space=False, added=()):
    peer = tokenizers.Tokenizer(models.BPE())
    peer.normalizer = normalizer
    peer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=add_prefix_space)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    options = {"special_tokens": ROBERTA_SPECIAL, "initial_alphabet": alphabet, "show_progress": False}
    peer.train_from_iterator(CORPUS, trainers.BpeTrainer(vocab_size=600, **options))
    peer.add_tokens(list(added))
    return peer


def unigram(trained, more_normalizers=(), split_whitespace=True, added=()):
    """The pieces and the character map of a model that SentencePiece trained, laid out as XLM-RoBERTa's are."""
    pieces = [(trained.id_to_piece(index), trained.get_score(index)) for index in range(3, len(trained))]
    vocabulary = [*((token, 0.0) for token in ROBERTA_SPECIAL[:4]), *pieces, ("<mask>", 0.0)]
    peer = tokenizers.Tokenizer(models.Unigram(vocabulary, unk_id=3))
    character_map = SentencePiece.from_xlm_roberta_model(trained.serialized_model_proto(), "").character_map
    peer.normalizer = normalizers.Sequence([normalizers.Precompiled(character_map), *more_normalizers])
    splits = [pre_tokenizers.WhitespaceSplit()] if split_whitespace else []
    peer.pre_tokenizer = pre_tokenizers.Sequence([*splits, pre_tokenizers.Metaspace()])
    peer.add_tokens(list(added))
    return peer


def replace_spaces(by):
    return normalizers.Replace(tokenizers.Regex(" {2,}"), by)


# Each takes the trained SentencePiece model.
PEERS = {
    "uncased": lambda _: wordpiece(normalizers.BertNormalizer(), ADDED),
    "cased": lambda _: wordpiece(normalizers.BertNormalizer(lowercase=False)),
    "accents kept": lambda _: wordpiece(normalizers.BertNormalizer(strip_accents=False)),
    "whole Chinese words": lambda _: wordpiece(normalizers.BertNormalizer(handle_chinese_chars=False)),
    "no BertNormalizer": lambda _: wordpiece(
        normalizers.Sequence([normalizers.NFD(), normalizers.Lowercase(), normalizers.StripAccents()])
    ),
    "BPE with NFC": lambda _: byte_pair(normalizers.NFC(), added=ADDED),
    "BPE with a prefix space": lambda _: byte_pair(normalizers.Lowercase(), add_prefix_space=True, added=ADDED[:5]),
    "XLM-R": lambda trained: unigram(trained, added=ADDED),
    "Metaspace alone": lambda trained: unigram(trained, [replace_spaces(" ")], split_whitespace=False),
    "stripped": lambda trained: unigram(trained, [normalizers.Strip(False, True), replace_spaces("▁")], False),
}
ONE_OF_EACH_TYPE = ["uncased", "BPE with NFC", "XLM-R"]


@pytest.fixture(scope="module")
def trained():
    sentencepiece = pytest.importorskip("sentencepiece")
    model = io.BytesIO()
    lines = iter([*peers.SENTENCES[:10], "hello the cat sat on the mat, then they sat with them, and the cats sat"] * 5)
    options = {"vocab_size": 220, "hard_vocab_limit": False, "minloglevel": 2, "num_threads": 1}
    sentencepiece.SentencePieceTrainer.train(sentence_iterator=lines, model_writer=model, **options)
    return sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())


@pytest.fixture(scope="module")
def opened(trained, tmp_path_factory):
    """Gives our tokenizer for one of `PEERS`, read from a folder that has only tokenizer.json, and that file's text."""
    known = {}

    def open_peer(name):
        if name not in known:
            pipeline = PEERS[name](trained).to_str()
            known[name] = read(tmp_path_factory.mktemp("tokenizer"), tokenizer=json.loads(pipeline)), pipeline
        return known[name]

    return open_peer


def read(folder, **json_files):
    for name, values in json_files.items():
        (folder / f"{name}.json").write_text(json.dumps(values))
    return hf_tokenizer.read(folder, "the folder")


@pytest.mark.parametrize(
    "name", [*ONE_OF_EACH_TYPE, *(helpers.slow(name) for name in PEERS if name not in ONE_OF_EACH_TYPE)]
)
def test_the_ids_are_those_of_the_peer(opened, name):
    ours, pipeline = opened(name)
    texts = peers.hard_strings(1000, ADDED_SPELLINGS)
    expected = peers.peer_ids(pipeline, ours, texts)
    assert peers.differences(texts, ours(texts).to_list(), expected) == []
    assert ours.lists(texts) == expected
    assert {token.id for token in ours.added_tokens} <= {token_id for row in expected for token_id in row}
    assert ours([]).to_list() == []


@pytest.mark.parametrize("name", ONE_OF_EACH_TYPE)
def test_a_literal_special_token_is_ordinary_text(opened, name):
    ours, _ = opened(name)
    ids = set(ours([" ".join(ours.special_tokens.values())]).values.numpy().tolist())
    assert not ids & {ours.special[role] for role in ("pad", "cls", "sep", "mask")}


@pytest.mark.parametrize("name", [*ONE_OF_EACH_TYPE, helpers.slow("BPE with a prefix space")])
def test_each_token_knows_its_place_in_the_text(opened, name):
    """A mistake in measuring any token would shift the last word, which the peer's offsets find."""
    ours, pipeline = opened(name)
    texts = [f"{text} the hello" for text in peers.hard_strings(300, ADDED_SPELLINGS)]
    spans = ours.spans(tf.constant(texts))
    assert spans.ids.to_list() == ours(texts).to_list()
    encodings = tokenizers.Tokenizer.from_str(pipeline).encode_batch(texts)
    for text, encoding, starts, ends in zip(
        texts, encodings, spans.starts.to_list(), spans.ends.to_list(), strict=True
    ):
        assert starts == sorted(starts)
        found = [text.encode()[start:end].decode() for start, end in zip(starts, ends, strict=True)]
        expected = [text[start:end] for start, end in encoding.offsets]
        assert all(found)
        assert (found[-1], "".join(found[-2:]).strip()[-5:]) == (expected[-1], "".join(expected[-2:]).strip()[-5:])


@pytest.mark.parametrize(
    "name", [*ONE_OF_EACH_TYPE, *(helpers.slow(name) for name in PEERS if name not in ONE_OF_EACH_TYPE)]
)
def test_it_survives_our_files_and_the_way_back_to_hugging_face(opened, name, tmp_path):
    ours, pipeline = opened(name)
    texts = peers.hard_strings(200, ADDED_SPELLINGS)
    hf_tokenizer.write(tmp_path, ours, max_length=64, pair_template=plain_template(True, 2, 0))
    assert hf_tokenizer.pair_format(tmp_path, "") == (2, 0)
    expected = peers.peer_ids(pipeline, ours, texts)
    assert peers.peer_ids((tmp_path / "tokenizer.json").read_text(), ours, texts) == expected

    description = json.loads(json.dumps(tokenizer_files.describe(ours)))
    assert tokenizer_files.read(tmp_path, description)(texts).to_list() == expected
    again = hf_tokenizer.read(tmp_path, "")
    assert (tokenizer_files.describe(again), again.files()) == (description, ours.files())
    assert tokenizer_files.is_plain(ours) == (name in ("cased", "accents kept"))


@pytest.mark.slow
@pytest.mark.parametrize(
    "model_type", ["bert", "roberta", "xlm-roberta", "distilbert", "mpnet", "modernbert", "deberta-v2"]
)
def test_transformers_opens_what_we_write(transformers, opened, model_type, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": model_type}))
    texts = peers.hard_strings(50, ADDED_SPELLINGS)
    for name in (*ONE_OF_EACH_TYPE, "cased", "whole Chinese words", "Metaspace alone"):
        ours, _ = opened(name)
        hf_tokenizer.write(tmp_path, ours, max_length=512, pair_template=plain_template(True))
        peer = transformers.AutoTokenizer.from_pretrained(tmp_path)
        assert peer(texts, add_special_tokens=False).input_ids == ours(texts).to_list(), name
        first, second = ours.lists(["hello", "the"])
        cls, sep = ours.special["cls"], ours.special["sep"]
        assert peer("hello", "the").input_ids == [cls, *first, sep, *second, sep]
        assert peer.mask_token_id == ours.special["mask"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ONE_OF_EACH_TYPE)
def test_an_export_needs_only_the_servers_ops(opened, name, tmp_path):
    ours, _ = opened(name)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
    def serve(texts):
        return {"ids": ours(texts).values, "starts": ours.spans(texts).starts.values}

    module = tf.Module()
    module.resources = list(ours.tables)
    tf.saved_model.save(module, str(tmp_path), serve)
    assert {op for op in saved_model.check_ops(tmp_path) if not hasattr(tf.raw_ops, op)} <= ours.serving_ops

    texts = peers.hard_strings(50, ADDED_SPELLINGS)
    expected = {key: value.numpy().tolist() for key, value in serve(tf.constant(texts)).items()}
    with tf.compat.v1.Session(graph=tf.Graph()) as runtime:
        signature = tf.compat.v1.saved_model.load(runtime, ["serve"], str(tmp_path)).signature_def["serving_default"]
        fetches = {key: tensor.name for key, tensor in signature.outputs.items()}
        answers = runtime.run(fetches, {signature.inputs["texts"].name: texts})
    assert {key: value.tolist() for key, value in answers.items()} == expected


def test_a_folder_with_only_a_sentencepiece_model(trained, tmp_path):
    (tmp_path / "sentencepiece.bpe.model").write_bytes(trained.serialized_model_proto())
    ours = read(tmp_path, config={"model_type": "xlm-roberta"})
    texts = [*peers.SENTENCES[:3], "the cats  sat"]
    shifted = [[token_id + 1 if token_id else 3 for token_id in row] for row in trained.encode(texts)]
    assert ours(texts).to_list() == shifted
    assert ours.special == {"cls": 0, "pad": 1, "sep": 2, "unk": 3, "mask": len(trained) + 1}
    assert type(trained)(model_proto=ours.to_xlm_roberta_model()).encode(texts) == trained.encode(texts)
    assert type(trained)(model_proto=ours.files()["sentencepiece.model"]).encode(texts) == shifted

    (tmp_path / "sentencepiece.bpe.model").write_bytes(trained.serialized_model_proto()[:-9])
    with pytest.raises(bert_zoo.UserError, match="damaged"):
        read(tmp_path)


def test_sentencepiece_knows_where_words_start(opened):
    ours, _ = opened("XLM-R")
    mark = ours.ids["▁"]
    marked = word_boundaries.marked(ours, ["the tac, the", "你好"])
    pieces = [(ours.spelling(max(token, ~token)), token < 0) for token in marked[0]]
    words = "".join(piece if continues else f" {piece}" for piece, continues in pieces)
    assert words.split() == ["the", "tac", ",", "the"]
    assert [token < 0 for token in marked[1]] == [False] + [True] * (len(marked[1]) - 1)
    assert ours.lists(["好"]) == [[mark, *ours.word_ids("好")]]
    assert ours.lists([", the"]) == [[mark, *ours.continuing_ids(", the")]]
    assert {f"▁{word}" for word in ours.word_starts.values()} == {token for token in ours.ids if token[0] == "▁"}
    assert ours.ids[","] not in ours.word_starts


BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "use_regex": True}
REFUSED = [
    ("cased", {"normalizer": {"type": "Nmt"}}, {}, "normalizer Nmt"),
    ("cased", {"normalizer": {"type": "Replace", "pattern": {"String": "``"}, "content": '"'}}, {}, "Replace of"),
    ("cased", {"pre_tokenizer": {"type": "Whitespace"}}, {}, "pre-tokenizer Whitespace"),
    ("cased", {"model": {"continuing_subword_prefix": "@@"}}, {}, "continuing_subword_prefix"),
    ("cased", {"model": {"type": "WordLevel"}}, {}, "WordLevel"),
    ("cased", {"model": {"vocab": {"a": 10**12}}}, {}, "an id above"),
    ("cased", {"model": {"vocab": None}}, {}, "damaged"),
    ("cased", {"added_tokens": [{"id": 9999, "content": "ab", "single_word": True}]}, {}, "single_word"),
    ("cased", {"added_tokens": [{"id": 10**12, "content": "abq"}]}, {}, "whole numbers below"),
    ("cased", {"added_tokens": [{"id": 9999, "content": "q" * 10**6}]}, {}, "the limit is"),
    ("cased", {}, {"tokenizer_class": "BertJapaneseTokenizer"}, "BertJapaneseTokenizer"),
    ("cased", {}, {"do_basic_tokenize": False}, "do_basic_tokenize"),
    ("BPE with NFC", {}, {"tokenizer_class": "HerbertTokenizerFast"}, "HerbertTokenizerFast"),
    ("BPE with NFC", {"pre_tokenizer": {"type": "BertPreTokenizer"}}, {}, "BertPreTokenizer before a BPE"),
    ("BPE with NFC", {"pre_tokenizer": BYTE_LEVEL | {"use_regex": False}}, {}, "use_regex"),
    ("BPE with NFC", {"model": {"end_of_word_suffix": "</w>"}}, {}, "end_of_word_suffix"),
    ("BPE with NFC", {"model": {"dropout": 0.1}}, {}, "dropout"),
    ("XLM-R", {"model": {"byte_fallback": True}}, {}, "byte_fallback"),
    ("XLM-R", {"pre_tokenizer": {"type": "Metaspace", "prepend_scheme": "first"}}, {}, "prepend_scheme"),
    ("XLM-R", {"normalizer": {"type": "Precompiled", "precompiled_charsmap": "AAAAAQ=="}}, {}, "damaged"),
]


@pytest.mark.parametrize(("name", "changes", "config", "cause"), REFUSED, ids=[row[-1] for row in REFUSED])
def test_what_cannot_be_reproduced_is_refused_by_name(opened, tmp_path, name, changes, config, cause):
    pipeline = json.loads(opened(name)[1])
    pipeline |= changes | {"model": pipeline["model"] | changes.get("model", {})}
    with pytest.raises(bert_zoo.UserError, match=f"^the folder: .*{cause}"):
        read(tmp_path, tokenizer=pipeline, tokenizer_config=config)


def test_the_post_processor_gives_the_special_tokens_and_the_pair(opened, tmp_path):
    peer = tokenizers.Tokenizer.from_str(opened("uncased")[1])
    first, separator = (("[E1]", peer.token_to_id("[E1]")), ("[SEP]", 3))
    peer.post_processor = processors.RobertaProcessing(separator, first)
    assert read(tmp_path, tokenizer=json.loads(peer.to_str())).special["cls"] == first[1]
    assert hf_tokenizer.pair_format(tmp_path, "") == (2, 0)
    peer.post_processor = processors.TemplateProcessing("$A [SEP] [E1]", "$A [SEP] $B:1 [E1]", [first, separator])
    with pytest.raises(bert_zoo.UserError, match=r"post-processor with the templates '\$A:0 \[SEP\]:0"):
        read(tmp_path, tokenizer=json.loads(peer.to_str()))


def test_an_old_folder_with_a_cased_vocabulary_and_added_tokens(tmp_path, caplog):
    (tmp_path / "vocab.txt").write_text("\n".join([*BERT_SPECIAL, "cat", "Cat", "##s"]))
    ours = read(
        tmp_path, added_tokens={"yak": 8, "[E1]": 9}, special_tokens_map={"additional_special_tokens": ["[E1]"]}
    )
    assert ours.lists(["Cats[E1]yak cat"]) == [[6, 7, 9, 8, 5]]
    assert ours.special_ids == {0, 1, 2, 3, 4, 9}

    lower_cased = read(tmp_path, tokenizer_config={"do_lower_case": True})
    assert lower_cased.lists(["Cats YAK"]) == [[5, 7, 8]]
    assert hf_tokenizer.read(tmp_path, "the folder", lower_case=False).lists(["Cats YAK"]) == [[6, 7, 1]]
    assert "--nolower_case overrides the folder" in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize("name", ["BPE with NFC", "Metaspace alone"])
def test_any_type_can_be_made_to_lower_case(opened, name):
    ours, _ = opened(name)
    lowered = ours.with_casing(True)
    assert (ours.lower_case, lowered.lower_case) == (False, True)
    assert lowered.lists(["Hello WORLD"]) == ours.lists(["hello world"]) != ours.lists(["Hello WORLD"])
    assert lowered.with_casing(False).settings() == ours.settings()


REAL = [
    "distilbert/distilbert-base-uncased",
    "FacebookAI/xlm-roberta-base",
    "answerdotai/ModernBERT-base",
    "sentence-transformers/all-mpnet-base-v2",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "intfloat/e5-small-v2",
    "cross-encoder/ms-marco-MiniLM-L6-v2",
    "FacebookAI/roberta-base",
    "google-bert/bert-base-chinese",
    "cross-encoder/nli-deberta-v3-small",
]


def downloaded(name):
    return open_repository(f"hf://{name}", hf_tokenizer.FILE_NAMES).folder


@pytest.mark.slow
@pytest.mark.parametrize("name", REAL)
def test_real_tokenizers_give_the_ids_of_transformers(hub, real, transformers, name):
    folder = downloaded(name)
    ours = hf_tokenizer.read(folder, name)
    peer = transformers.AutoTokenizer.from_pretrained(folder)
    texts = peers.hard_strings(1000, ("[unused1]", "<|endoftext|>", "|||IP_ADDRESS|||"))
    for language in ("en", "zh"):
        texts += min((real / "data" / "corpus" / language).glob("*.txt")).read_text().split("\n")[:1000]
    assert peers.differences(texts, ours(texts).to_list(), peer(texts, add_special_tokens=False).input_ids) == []
    assert ours.special == {role: getattr(peer, f"{role}_token_id") for role in ours.special}

    if tokenizer_files.is_plain(ours):  # runs that began on these files must resume
        if isinstance(ours, WordPiece):
            plain = WordPiece.read(folder / "vocab.txt", peer.do_lower_case)
        else:
            plain = BytePair.from_files({}, {file: (folder / file).read_bytes() for file in BytePair.FILE_NAMES}, "")
        assert tokenizer_files.describe(ours) == tokenizer_files.describe(plain)
    else:
        assert "bert-base" not in name
        assert "/roberta" not in name
    assert ours.has_capitals == (not ours.lower_case and "chinese" not in name)


@pytest.mark.slow
def test_xlm_roberta_is_the_same_from_either_file(hub, tmp_path):
    folder = downloaded("FacebookAI/xlm-roberta-base")
    from_model = SentencePiece.from_xlm_roberta_model((folder / "sentencepiece.bpe.model").read_bytes(), "")
    from_json = hf_tokenizer.read(folder, "")
    assert (from_model.settings(), from_model.files()) == (from_json.settings(), from_json.files())
    composed, decomposed = (unicodedata.normalize(form, "Un café à Hà Nôi") for form in ("NFC", "NFD"))
    spans = from_json.spans(tf.constant([composed, decomposed]))
    assert spans.ids[0].numpy().tolist() == spans.ids[1].numpy().tolist()
    assert decomposed.encode()[spans.starts[1, 1] : spans.ends[1, 1]].decode() == "cafe\u0301"
