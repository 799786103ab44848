"""Published checkpoints against their own libraries, on real sentences and on hard strings in many scripts.

Each test prints its largest differences, which `pytest -s` shows.
"""

import functools
import itertools
from typing import NamedTuple

import numpy as np
import pytest

import bert_zoo
from bert_zoo.store import loading
from tests import helpers
from tests.parity import peers

pytestmark = pytest.mark.exhaustive

TOLERANCE = 1e-3
# ModernBERT magnifies rounding on some inputs, where PyTorch's float32 is up to 4e-3 from its own float64.
ROUNDING_LIMIT = 5e-3
GREEK_AND_RUSSIAN = "Ελληνικά ΟΔΟΣ και русский Ёж"
HARD = [
    "Café déjà vu, naïve Straße ﬁn İstanbul",
    "今天天气很好，NBA比赛在３点开始。",
    GREEK_AND_RUSSIAN,
    "ข้าวขาว और हिन्दी ६ مرحبا بالعالم שלום",
    "한국어 문장과 日本語のｶﾀｶﾅが",
    "  two  spaces\tand\nlines\u00a0\u200b 😀👍🏽 e\u0301",
    "x=1e-5; https://example.com/a_b?c=d $3.50 don't",
]


@pytest.fixture(scope="module")
def sentences(real):
    """The two columns of MRPC's first dev rows, each followed by the hard strings."""
    with (real / "data" / "glue" / "MRPC" / "dev.tsv").open(encoding="utf-8") as file:
        rows = [line.rstrip("\n").split("\t") for line in itertools.islice(file, 1, 6)]
    return [row[3] for row in rows] + HARD, [row[4] for row in rows] + HARD[::-1]


class Gaps(NamedTuple):
    states: float
    logits: float


def compare(run, stored, peer, tokenizer, *columns, max_length=None):
    """The largest differences in the last hidden states and in the logits, after checking the ids."""
    batch = peers.our_inputs(stored, *columns, max_length=max_length)
    options = {"truncation": True, "max_length": max_length} if max_length else {}
    ids, states, logits = peers.their_outputs(peer, tokenizer, *columns, **options)
    assert peers.unpadded_ids(batch) == ids
    our_states, our_logits = run(batch)
    return Gaps(peers.largest_gap(our_states, states), peers.largest_gap(our_logits, logits))


@pytest.mark.parametrize(
    ("name", "head"),
    [
        ("distilbert/distilbert-base-uncased", "MaskedLM"),
        ("distilbert/distilbert-base-uncased-finetuned-sst-2-english", "SequenceClassification"),
        ("distilbert/distilbert-base-cased-distilled-squad", "QuestionAnswering"),
        ("dslim/bert-base-NER", "TokenClassification"),
        ("FacebookAI/xlm-roberta-base", "MaskedLM"),
        ("cross-encoder/ms-marco-MiniLM-L6-v2", "SequenceClassification"),
    ],
)
def test_against_transformers(hub, transformers, sentences, name, head):
    stored = loading.open_model(f"hf://{name}")
    peer = getattr(transformers, f"AutoModelFor{head}").from_pretrained(name).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    run = peers.our_head(stored)
    first, second = sentences
    gaps = {
        "texts": compare(run, stored, peer, tokenizer, first),
        "pairs": compare(run, stored, peer, tokenizer, first[::3], second[::3]),
    }
    for what, (states, logits) in gaps.items():
        print(f"{name}, {what}: hidden states {states:.1e}, logits {logits:.1e}")
    assert np.max(list(gaps.values())) < TOLERANCE


@pytest.mark.parametrize("name", ["cross-encoder/nli-deberta-v3-xsmall", "cross-encoder/nli-deberta-v3-small"])
def test_deberta_against_transformers(hub, real, transformers, sentences, name):
    stored = loading.open_model(f"hf://{name}")
    peer = transformers.AutoModelForSequenceClassification.from_pretrained(name).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    long_text = (real / "data" / "corpus" / "en" / "wiki_00.txt").read_text()[:9000]
    assert len(tokenizer(long_text).input_ids) > 700
    first, second = sentences
    gaps_on = functools.partial(compare, peers.our_head(stored), stored, peer, tokenizer)
    gaps = {
        "texts": gaps_on(first),
        "pairs": gaps_on(first[::3], second[::3]),
        "512 tokens": gaps_on([long_text], second[:1], max_length=512),
        "700 tokens": gaps_on([long_text], max_length=700),
    }
    for what, (states, logits) in gaps.items():
        print(f"{name}, {what}: hidden states {states:.1e}, logits {logits:.1e}")
    assert np.max(list(gaps.values())) < TOLERANCE


def test_debertas_export_answers_as_predict_does(hub, real, sentences, tmp_path):
    model = bert_zoo.load("hf://cross-encoder/nli-deberta-v3-xsmall", precision="float32")
    long_text = (real / "data" / "corpus" / "en" / "wiki_00.txt").read_text()[:9000]
    first, second = [*sentences[0][::3], long_text], [*sentences[1][::3], "It is about history."]
    export = model.export(tmp_path, signatures=["text"])
    (served,) = helpers.serve([(export, {"text": first, "text_pair": second})])
    helpers.assert_served(served, model.predict(first, second))


@pytest.fixture(scope="module")
def modernbert_gaps(hub, real, transformers, sentences):
    name = "answerdotai/ModernBERT-base"
    stored = loading.open_model(f"hf://{name}")
    peer = transformers.AutoModelForMaskedLM.from_pretrained(name).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    long_text = (real / "data" / "corpus" / "en" / "wiki_00.txt").read_text()[:9000]
    assert len(tokenizer(long_text).input_ids) > 1000
    first, second = sentences
    gaps_on = functools.partial(compare, peers.our_head(stored), stored, peer, tokenizer)
    return {
        "texts": gaps_on([text for text in first if text != GREEK_AND_RUSSIAN]),
        "pairs": gaps_on(first[::3], second[::3]),
        "Greek and Russian": gaps_on([GREEK_AND_RUSSIAN]),
        "1,000 tokens": gaps_on([long_text], max_length=1000),
    }


@pytest.mark.parametrize(
    ("case", "output", "limit"),
    [
        ("texts", "states", TOLERANCE),
        ("texts", "logits", TOLERANCE),
        ("pairs", "states", TOLERANCE),
        ("pairs", "logits", TOLERANCE),
        ("1,000 tokens", "states", TOLERANCE),
        ("1,000 tokens", "logits", ROUNDING_LIMIT),
        ("Greek and Russian", "states", ROUNDING_LIMIT),
        ("Greek and Russian", "logits", ROUNDING_LIMIT),
    ],
)
def test_modernbert_against_transformers(modernbert_gaps, case, output, limit):
    gap = getattr(modernbert_gaps[case], output)
    print(f"ModernBERT-base, {case}: {output} {gap:.1e}")
    assert gap < limit


@pytest.mark.parametrize(
    "name",
    [
        "sentence-transformers/all-MiniLM-L6-v2",
        "sentence-transformers/all-mpnet-base-v2",
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        "intfloat/e5-small-v2",
    ],
)
def test_against_sentence_transformers(hub, sentences, name):
    peer = pytest.importorskip("sentence_transformers").SentenceTransformer(name, device="cpu")
    model = bert_zoo.load(f"hf://{name}", precision="float32")
    texts, seconds = sentences
    for columns in ([texts], [texts, seconds]):
        assert peers.unpadded_ids(model.tokenize(*columns)) == peer.tokenizer(*columns).input_ids
    texts = [*texts, " ".join(texts * 3)]
    assert len(peer.tokenizer(texts[-1]).input_ids) > peer.max_seq_length
    gap = peers.largest_gap(model.embed(texts), peer.encode(texts, batch_size=1))
    print(f"{name}: vectors {gap:.1e}")
    assert gap < TOLERANCE


def test_fine_tuned_models_predict_as_they_are(hub, transformers, sentences):
    first, second = sentences
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    theirs = transformers.pipeline("text-classification", name, device="cpu")(first)
    ours = bert_zoo.load(f"hf://{name}", precision="float32").predict(first)
    assert [answer["label"] for answer in ours] == [answer["label"] for answer in theirs]
    confidences = [answer["probabilities"][answer["label"]] for answer in ours]
    gaps = {name: peers.largest_gap(confidences, [answer["score"] for answer in theirs])}

    name = "cross-encoder/ms-marco-MiniLM-L6-v2"
    peer = pytest.importorskip("sentence_transformers").CrossEncoder(name, device="cpu")
    ours = bert_zoo.load(f"hf://{name}", precision="float32").predict(first, second)
    gaps[name] = peers.largest_gap(
        [answer["score"] for answer in ours], peer.predict(list(zip(first, second, strict=True)))
    )
    for name, gap in gaps.items():
        print(f"{name}: predictions {gap:.1e}")
    assert max(gaps.values()) < TOLERANCE
