"""The data sets, each as a user would bring it: texts, with labels that are names."""

import collections
import csv
import functools
import json
import random
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from bert_zoo.inputs import labelled, tasks

_SHOTS = 16
_SEEDS = (13, 21, 42)
_MOST_POOL_ROWS = 500
_MOST_TEST_ROWS = 500
_MOST_TEST_PAIRS = 1000


class Row(NamedTuple):
    text: str
    label: str
    pair: str | None = None


class Case(NamedTuple):
    """The labelled rows, the pool and the rows to score. The pool's labels and the `spare` rows are only for tuning."""

    train: list[Row]
    pool: list[Row]
    test: list[Row]
    spare: Sequence[Row] = ()


def _shuffled(rows: Sequence[Row], seed: int) -> list[Row]:
    return random.Random(seed).sample(rows, len(rows))


def draw(source: Sequence[Row], test: Sequence[Row], seed: int, shots: int = _SHOTS) -> Case:
    """`shots` rows of each class, and a pool in the shares that the source has."""
    rows = _shuffled(source, seed)
    seen = collections.Counter[str]()
    train, rest = [], []
    for row in rows:
        seen[row.label] += 1
        if seen[row.label] <= shots:
            train.append(row)
        else:
            rest.append(row)
    rest = _shuffled(rest, seed)
    return Case(train, rest[:_MOST_POOL_ROWS], _shuffled(test, 0)[:_MOST_TEST_ROWS], rest[_MOST_POOL_ROWS:])


def _from_halves(rows: Sequence[Row], seed: int, shots: int = _SHOTS) -> Case:
    """A fixed half gives the labelled rows and the pool. The other half is only ever scored."""
    mixed = _shuffled(rows, 0)
    return draw(mixed[: len(mixed) // 2], mixed[len(mixed) // 2 :], seed, shots)


def _lines(path: Path) -> list[str]:
    return path.read_text("utf-8").rstrip("\n").split("\n")


def csv_rows(path: Path) -> list[list[str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def records(rows: Sequence[Row], with_labels: bool = True) -> list[dict[str, str]]:
    """The rows as a user's table has them."""
    cells = ({"text": row.text, "text_pair": row.pair, "label": row.label if with_labels else None} for row in rows)
    return [{name: cell for name, cell in row.items() if cell is not None} for row in cells]


def write_table(path: Path, rows: Sequence[Row], with_labels: bool = True) -> Path:
    """Writes the rows as CSV with a header, and returns the path."""
    table = records(rows, with_labels)
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([*map(list, table[:1]), *(row.values() for row in table)])
    return path


def parallel_lines(folder: Path) -> list[Row]:
    return [Row(*pair) for pair in zip(_lines(folder / "seq.in"), _lines(folder / "label"), strict=True)]


def task_rows(name: str, folder: Path, split: str) -> list[Row]:
    """A split of a task of single texts or of pairs, with the labels that its files have."""
    examples = labelled.read_task(tasks.load(name), str(folder), split).examples
    return [Row(example.texts[0], str(example.label), *example.texts[1:]) for example in examples]


def clinc150_splits(data: Path) -> dict[str, list[Row]]:
    splits = json.loads((data / "intents/clinc150/data_full.json").read_text("utf-8"))
    return {name: [Row(*pair) for pair in pairs] for name, pairs in splits.items()}


def film_reviews(data: Path, split: str) -> list[Row]:
    reviews = json.loads((data / f"own/imdb/{split}.json").read_text("utf-8"))
    return [Row(review["ori"], ("positive", "negative")[int(review["label"])]) for review in reviews.values()]


def _five_shots(published: Path, all_rows: Sequence[Row], seed: int) -> list[Row]:
    """The published 5-shot split for the first of the usual seeds, and a draw of as many rows for any other."""
    return parallel_lines(published) if seed == _SEEDS[0] else draw(all_rows, [], seed, shots=5).train


def _banking77(data: Path, seed: int) -> Case:
    """Five rows of each class, with the validation texts as the pool."""
    train, pool, test = (parallel_lines(data / "intents/banking77" / split) for split in ("train", "valid", "test"))
    return Case(_five_shots(data / "intents/banking77/train_5", train, seed), pool, test)


def _clinc150(data: Path, seed: int) -> Case:
    """As for Banking77. The out-of-scope rows are left out."""
    splits = clinc150_splits(data)
    return Case(_five_shots(data / "intents/clinc150/train_5", splits["train"], seed), splits["val"], splits["test"])


def _imdb_reviews(data: Path, seed: int) -> Case:
    return draw(film_reviews(data, "dev"), film_reviews(data, "test"), seed)


def ag_news(data: Path, seed: int) -> Case:
    names = _lines(data / "own/ag_news/classes.txt")
    table = csv_rows(data / "own/ag_news/test.csv")
    return _from_halves([Row(f"{title} {text}", names[int(code) - 1]) for code, title, text in table], seed)


def _banking_questions(data: Path, seed: int) -> Case:
    """A half has too few rows of some classes for more than 8 shots."""
    return _from_halves([Row(*cells) for cells in csv_rows(data / "own/banking77/test.csv")[1:]], seed, shots=8)


def _review_sentences(file_name: str, data: Path, seed: int) -> Case:
    table = (line.rsplit("\t", 1) for line in _lines(data / "own/uci_sentences" / file_name))
    return _from_halves([Row(text.strip(), ("negative", "positive")[int(code)]) for text, code in table], seed)


def _waimai(data: Path, seed: int) -> Case:
    table = csv_rows(data / "own/waimai/waimai_10k.csv")[1:]
    return _from_halves([Row(text, ("差评", "好评")[int(code)]) for code, text in table], seed)


def _paper_task(folder: str, names: str, data: Path, seed: int) -> Case:
    """One of the SFLM paper's tasks. `names` are its labels' names in order, parted by commas."""
    task = tasks.load(f"fewshot/{folder.lower().replace('-', '')}")
    name_of = dict(zip(task.labels, names.split(","), strict=True))

    def read(split: str) -> list[Row]:
        examples = labelled.read_task(task, str(data / "lm-bff" / folder), split).examples
        return [Row(example.texts[0], name_of[str(example.label)]) for example in examples if example.texts[0].strip()]

    return draw(read("train"), read(task.report), seed)


def _sst2_with_pool(negative: int, positive: int, data: Path, seed: int) -> Case:
    """SST-2's labelled and scored rows, with a pool of so many rows of each class."""
    case = _paper_task("SST-2", "negative,positive", data, seed)
    negatives, positives = ([row for row in case.pool if row.label == name] for name in ("negative", "positive"))
    return case._replace(pool=_shuffled(negatives[:negative] + positives[:positive], seed))


def _glue_pairs(name: str, folder: str, data: Path, seed: int) -> Case:
    """LM-BFF's published split, with no pool. At most 1,000 of GLUE's dev rows are scored."""
    task = f"fewshot/{name}"
    train = task_rows(task, data / "lm-bff/k-shot" / folder / f"16-{seed}", "train")
    test = task_rows(task, data / "glue" / folder, tasks.load(task).report)
    return Case(train, [], _shuffled(test, 0)[:_MOST_TEST_PAIRS])


def _fewclue(name: str, keys: tuple[str, ...], data: Path, seed: int) -> Case:
    """This seed's published split, and the whole pool. `keys` name the text, the label and any second text."""

    def read(split: str) -> list[Row]:
        lines = map(json.loads, _lines(data / "fewclue" / name / f"{split}.json"))
        return [Row(*(str(line.get(key, "")) for key in keys)) for line in lines]

    return Case(read(f"train_{_SEEDS.index(seed)}"), read("unlabeled"), read("test_public"))


def _tnews_tuning(data: Path, seed: int) -> Case:
    """Rows of CLUE's training file alone, since FewCLUE's pool has no labels."""
    lines = map(json.loads, _lines(data / "clue/tnews/train.json"))
    return _from_halves([Row(line["sentence"], line["label_desc"]) for line in lines], seed)


def _sib200(language: str, data: Path, seed: int) -> Case:
    def read(split: str) -> list[Row]:
        with (data / "topics/sib200" / language / f"{split}.tsv").open(encoding="utf-8", newline="") as file:
            return [Row(row["text"], row["category"]) for row in csv.DictReader(file, delimiter="\t")]

    return draw(read("train"), read("test"), seed)


CASES: dict[str, Callable[[Path, int], Case]] = {
    "banking77": _banking77,
    "clinc150": _clinc150,
    "ag_news": ag_news,
    "banking_questions": _banking_questions,
    "amazon": functools.partial(_review_sentences, "amazon_cells_labelled.txt"),
    "imdb_sentences": functools.partial(_review_sentences, "imdb_labelled.txt"),
    "yelp": functools.partial(_review_sentences, "yelp_labelled.txt"),
    "waimai": _waimai,
    "imdb_reviews": _imdb_reviews,
    "sst2": functools.partial(_paper_task, "SST-2", "negative,positive"),
    "sst2_skewed_pool": functools.partial(_sst2_with_pool, 25, 225),
    "sst2_no_pool": functools.partial(_sst2_with_pool, 0, 0),
    "sst5": functools.partial(_paper_task, "sst-5", "terrible,bad,okay,good,great"),
    "mr": functools.partial(_paper_task, "mr", "negative,positive"),
    "cr": functools.partial(_paper_task, "cr", "negative,positive"),
    "mpqa": functools.partial(_paper_task, "mpqa", "negative,positive"),
    "subj": functools.partial(_paper_task, "subj", "subjective,objective"),
    "trec": functools.partial(_paper_task, "trec", "description,entity,abbreviation,human,location,number"),
    "rte": functools.partial(_glue_pairs, "rte", "RTE"),
    "qnli": functools.partial(_glue_pairs, "qnli", "QNLI"),
    "mrpc": functools.partial(_glue_pairs, "mrpc", "MRPC"),
    "qqp": functools.partial(_glue_pairs, "qqp", "QQP"),
    "mnli": functools.partial(_glue_pairs, "mnli", "MNLI"),
    "snli": functools.partial(_glue_pairs, "snli", "SNLI"),
    "tnews": functools.partial(_fewclue, "tnews", ("sentence", "label_desc")),
    "tnews_tuning": _tnews_tuning,
    "bustm": functools.partial(_fewclue, "bustm", ("sentence1", "label", "sentence2")),
    "sib200_zh": functools.partial(_sib200, "zho_Hans"),
    "sib200_de": functools.partial(_sib200, "deu_Latn"),
    "sib200_hi": functools.partial(_sib200, "hin_Deva"),
}
