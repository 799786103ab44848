"""Reads the layouts that keep queries, corpus and judgements apart, and join them by ids."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from bert_zoo.console import log
from bert_zoo.errors import UserError, shorten, suggest
from bert_zoo.fileio.paths import glob
from bert_zoo.fileio.text_file import TextFile
from bert_zoo.inputs.search.from_table import plain_text
from bert_zoo.inputs.search.judged import Judged, Passage, Query, grade_of
from bert_zoo.tables import json_rows, table
from bert_zoo.tables.column_names import is_number
from bert_zoo.tables.rows import is_blank

Judgements = Mapping[str, Mapping[str, float]]  # by the query's id, and then by the passage's

_PARTS = ("queries", "corpus", "relevant_docs")


def is_beir(path: Path) -> bool:
    return path.is_dir() and (path / "qrels").is_dir()


def read_beir(folder: Path, split: str, encoding: str | None) -> Judged:
    """Reads corpus.jsonl, queries.jsonl and qrels/SPLIT.tsv. Only the passages that were judged are held in memory."""
    splits = {path.stem: path for path in glob(folder / "qrels", "*.tsv")}
    if split not in splits:
        raise UserError(f"{folder}: it has no qrels/{split}.tsv. {suggest(split, splits) if splits else ''}".strip())
    judgements = _read_qrels(str(splits[split]), encoding)
    judged_names = {name for grades in judgements.values() for name in grades}
    corpus = folder / "corpus.jsonl"
    passages = {name: text for name, text in _texts_by_id(corpus, encoding) if name in judged_names}
    queries = dict(_texts_by_id(folder / "queries.jsonl", encoding))

    def others() -> Iterator[Passage]:
        return ((name, text) for name, text in _texts_by_id(corpus, encoding) if name not in judged_names)

    return Judged(str(splits[split]), _joined(str(splits[split]), queries, passages, judgements), passages, others)


def _read_qrels(path: str, encoding: str | None) -> Judgements:
    qrels = table.open_table(path, encoding, "tab", need_columns=True)
    judgements: dict[str, dict[str, float]] = {}
    for line, cells in qrels.rows():
        if is_blank(cells) or (line == 1 and not is_number(cells[-1])):
            continue
        if len(cells) != 3:
            raise UserError(f"{qrels.place(line)}: expected a query's id, a passage's id and a score, between tabs.")
        query, passage, grade = (cell.strip() for cell in cells)
        judgements.setdefault(query, {})[passage] = grade_of(grade, qrels.place(line))
    return judgements


def _texts_by_id(path: Path, encoding: str | None) -> Iterator[Passage]:
    """As in BEIR, a title is read before its text."""
    for line, record in json_rows.json_objects(TextFile(str(path), encoding)):
        name, title, text = record.get("_id"), record.get("title") or "", record.get("text")
        if not (isinstance(name, str) and isinstance(title, str) and isinstance(text, str)):
            raise UserError(f'{path}, line {line}: expected an object like {{"_id": "1", "text": "..."}}.')
        yield str(name), plain_text(f"{title} {text}")


def read_json(path: str, encoding: str | None) -> Judged | None:
    """Reads LlamaIndex's one object of `queries`, `corpus` and `relevant_docs`. None if the file is something else."""
    file = TextFile(path, encoding)
    opening = "".join(file.start[:200].split())
    if not opening.startswith(tuple(f'{{"{key}":{{' for key in _PARTS)):
        return None
    document = json_rows.json_document(file)
    for key in _PARTS:
        if not isinstance(document.get(key), dict):
            raise UserError(f"{path}: it needs the objects `queries`, `corpus` and `relevant_docs`, but lacks `{key}`.")
    for key, kind, what in (("queries", str, "a text"), ("corpus", str, "a text"), ("relevant_docs", list, "a list")):
        for name, value in document[key].items():
            if not isinstance(value, kind):
                raise UserError(f"{path}: in `{key}`, '{shorten(name)}' must be {what}.")
    queries, passages = ({name: plain_text(text) for name, text in document[key].items()} for key in _PARTS[:2])
    judgements = {query: dict.fromkeys(map(str, names), 1.0) for query, names in document["relevant_docs"].items()}
    return Judged(path, _joined(path, queries, passages, judgements), passages)


def _joined(path: str, queries: Mapping[str, str], passages: Mapping[str, str], judgements: Judgements) -> list[Query]:
    """The queries that have judgements. Some published sets judge a few passages that they lack."""
    joined, missing = [], []
    for number, (query, grades) in enumerate(judgements.items(), 1):
        if query not in queries:
            raise UserError(f"{path}: it has judgements for the query '{shorten(query)}', but no such query.")
        missing += [name for name in grades if name not in passages]
        joined.append(Query((queries[query],), {name: grades[name] for name in grades if name in passages}, number))
    if missing:
        message = "%s: %d judgement(s) are left out, as the corpus lacks their passages. The first is '%s'."
        log.warning(message, path, len(missing), shorten(missing[0]))
    return joined
