"""The table's rows: each work's model, its texts, and the interfaces that it has."""

import csv
import functools
import json
import random
from pathlib import Path
from typing import Any, NamedTuple

from tools.speed.interfaces import jobs
from tools.speed.interfaces.jobs import Rows

ONE, MANY, LONG = "one row", "32 rows", "2 long texts"
INTERFACES = ("command", "python", "export")

_DISTILBERT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
_DISTILROBERTA = "distilbert/distilroberta-base"
_MINILM = "sentence-transformers/all-MiniLM-L6-v2"
_ROWS_IN_A_REQUEST = {ONE: 1, MANY: 32, LONG: 2}
_LONG_WORDS = range(250, 320)  # so that a text fits one window, in which every library reads the same tokens


class Work(NamedTuple):
    """One kind of work.

    Attributes:
        model: Its name on the Hugging Face hub.
        texts: Whether a row is a "review", a review with a "gap", a "question" and a passage, or a "passage" and a
            question.
        interfaces: Those of `INTERFACES` that have this work.
        inputs: The inputs to time.
        command_inputs: Those to time as a command, which takes seconds to start whatever it is given.
        single_rows: How many requests of one row make a round.
    """

    model: str
    texts: str
    interfaces: tuple[str, ...] = INTERFACES
    inputs: tuple[str, ...] = (ONE, MANY, LONG)
    command_inputs: tuple[str, ...] = (MANY,)
    single_rows: int = 12


WORKS = {
    "classifier": Work(_DISTILBERT, "review", command_inputs=(ONE, MANY, LONG)),
    "embedder": Work(_MINILM, "review"),
    "reranker": Work("cross-encoder/ms-marco-MiniLM-L6-v2", "question"),
    "tagger": Work(_MINILM, "review"),
    "span": Work(_MINILM, "question"),
    "choice": Work(_MINILM, "passage"),
    "prompt": Work(_DISTILROBERTA, "review"),
    "fill_mask": Work(_DISTILROBERTA, "gap", ("command", "python")),
    "retrieval": Work(_MINILM, "question", ("command", "python"), (MANY,)),
    "explain": Work(_DISTILBERT, "review", ("command", "python"), (ONE,), (ONE,), single_rows=3),
    "serve": Work(_MINILM, "review", ("export",), (ONE, MANY)),
}


def requests(work: Work, input: str, data: Path) -> list[Rows]:
    """The requests of one round. They are drawn at random from the folder `data`, and are the same in every run."""
    size = _ROWS_IN_A_REQUEST[input]
    count = work.single_rows if input == ONE else 1
    rows = random.Random(0).sample(_rows(work.texts, input == LONG, data), size * count)
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def _rows(texts: str, is_long: bool, data: Path) -> Rows:
    if texts in ("review", "gap"):
        return [[_with_gap(review) if texts == "gap" else review] for review in _reviews(is_long, data)]
    pairs = _questions(is_long, data)
    return [pair[::-1] for pair in pairs] if texts == "passage" else pairs


def _with_gap(text: str) -> str:
    words = text.split()
    words[len(words) // 2] = "{mask}"
    return " ".join(words)


def _reviews(is_long: bool, data: Path) -> list[str]:
    if is_long:
        reviews = [entry["ori"] for entry in json.loads((data / "own/imdb/test.json").read_text()).values()]
        return [review for review in reviews if len(review.split()) in _LONG_WORDS]
    return [line.partition("\t")[0] for line in (data / "own/uci_sentences/yelp_labelled.txt").read_text().splitlines()]


def _questions(is_long: bool, data: Path) -> Rows:
    """Questions, each with one passage that answers it."""
    if is_long:
        articles = json.loads((data / "questions/xquad.en.json").read_text())["data"]
        passages = [passage for article in articles for passage in article["paragraphs"]]
        pairs = [[passage["qas"][0]["question"], passage["context"]] for passage in passages]
        return [pair for pair in pairs if len(pair[1].split()) in _LONG_WORDS]
    with (data / "search/wikiqa/dev.txt").open() as file:
        judged = csv.reader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
        answers = {question: sentence for question, sentence, label in judged if label == "1"}
    return [list(pair) for pair in answers.items()]


@functools.cache
def model_folders(kind: str, scratch: Path) -> tuple[str, str]:
    """The work's model as we open it, and as the peers do. Both are local, so that no one asks the hub in a round."""
    import huggingface_hub

    wanted = ["*.json", "*.txt", "model.safetensors"]
    published = huggingface_hub.snapshot_download(WORKS[kind].model, allow_patterns=wanted)
    folder = str(scratch / kind)
    if kind == "prompt":
        import sflm_tf

        prompt: dict[str, Any] = {"template": jobs.TEMPLATE, "label_words": jobs.LABEL_WORDS}
        sflm_tf.train(model=published, steps=0, max_length=jobs.MAX_LENGTH, output=folder, **prompt)
        return folder, published
    if kind in ("tagger", "span", "choice"):
        from tools.speed.interfaces import peers

        peers.write_untrained(kind, published, folder)
        return folder, folder
    return published, published
