"""Works out the layout of what a user names as data for search, and reads it."""

import dataclasses
from collections.abc import Iterator

from bert_zoo.console import log
from bert_zoo.errors import UserError
from bert_zoo.fileio.memory_table import TableSource
from bert_zoo.inputs.examples import ExampleFile
from bert_zoo.inputs.search import from_ids, from_table
from bert_zoo.inputs.search.judged import Judged, Passage, name_of
from bert_zoo.settings.commands import FileSettings
from bert_zoo.tables import table


def read(source: TableSource, settings: FileSettings, split: str) -> Judged:
    """The queries that have a relevant passage. `split` says which judgements to read, if the source is BEIR's."""
    data = _read_any_layout(source, settings, split)
    answerable = [query for query in data.examples if query.relevant]
    if not answerable:
        raise UserError(f"{data.path}: no query has a relevant passage, which is one with a relevance above 0.")
    log.info("%s: %s queries have a relevant passage.", data.path, f"{len(answerable):,}")
    if left_out := len(data.examples) - len(answerable):
        log.info("%s: the %s queries that have none are left out.", data.path, f"{left_out:,}")
    return dataclasses.replace(data, examples=answerable)


def has_splits(source: TableSource) -> bool:
    return any(map(from_ids.is_beir, table.source_paths(source)))


def _read_any_layout(source: TableSource, settings: FileSettings, split: str) -> Judged:
    for path in table.source_paths(source):
        if from_ids.is_beir(path):
            return from_ids.read_beir(path, split, settings.encoding)
        if table.ending(path) == "json" and (data := from_ids.read_json(str(source), settings.encoding)):
            return data
    opened = table.open_table(source, settings.encoding, settings.delimiter, need_columns=True, sheet=settings.sheet)
    return from_table.read(opened, settings)


def with_corpus(data: Judged, source: TableSource, settings: FileSettings) -> Judged:
    """The same queries, to be searched for among the texts of `source`. A passage is known there by its text."""
    file_settings = FileSettings(encoding=settings.encoding)
    file = ExampleFile(source, file_settings, labelled=False, texts=1, hints=("passage",), is_corpus=True)
    relevant = {name: data.passages[name] for query in data.examples for name in query.relevant}
    relevant_names = set(map(name_of, relevant.values()))

    def others() -> Iterator[Passage]:
        seen = set()
        for example in file:
            text = from_table.plain_text(example.texts[0])
            name = name_of(text)
            if text and name not in seen and name not in relevant_names:
                yield name, text
            seen.add(name)

    in_corpus = relevant_names.intersection(name_of(from_table.plain_text(example.texts[0])) for example in file)
    if missing := len(relevant_names - in_corpus):
        log.warning(
            "%s lacks %d of the %d relevant passages of %s, which are added to it. A passage is known by its text.",
            file.path,
            missing,
            len(relevant_names),
            data.path,
        )
    return dataclasses.replace(data, passages=relevant, others=others)
