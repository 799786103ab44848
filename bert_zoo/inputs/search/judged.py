"""`Judged`, the one form that all data for search is read into."""

import dataclasses
import hashlib
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from bert_zoo.errors import UserError, shorten
from bert_zoo.fileio import files
from bert_zoo.inputs import label_parsing
from bert_zoo.tables.column_names import plain
from bert_zoo.tables.search_columns import YES_AND_NO

Passage = tuple[str, str]  # its name and its text


class Query(NamedTuple):
    """A query, as an example of one text, with the passages that have been judged for it."""

    texts: tuple[str]
    grades: Mapping[str, float]  # by the passage's name; a passage is relevant if its grade is above 0
    line: int
    label: None = None  # it has no class by which rows could be held out

    @property
    def relevant(self) -> list[str]:
        return [name for name, grade in self.grades.items() if grade > 0]


@dataclasses.dataclass(frozen=True)
class Judged:
    """Queries, and the passages to search for them.

    Attributes:
        path: Their name in messages.
        examples: The queries. Each has a relevant passage.
        passages: By name, the texts that are held in memory, which include all that have been judged.
        others: Starts a pass over the rest of the corpus, which may be too large to hold.
        columns: The table's names for its query, passage and label, if it has names.
    """

    path: str
    examples: Sequence[Query]
    passages: Mapping[str, str]
    others: Callable[[], Iterable[Passage]] = tuple
    columns: tuple[str, ...] = ()

    def corpus(self) -> Iterator[Passage]:
        yield from self.passages.items()
        yield from self.others()

    @property
    def has_negatives(self) -> bool:
        """Whether any query has passages of different grades."""
        return any(len(set(query.grades.values())) > 1 for query in self.examples)

    def fingerprint(self) -> str:
        return files.digest_json([[(query.texts, query.grades) for query in self.examples], self.passages])


def name_of(text: str) -> str:
    """The name of a passage that has none, by which the same text is known again."""
    return hashlib.blake2b(text.encode(), digest_size=12).hexdigest()


def grade_of(cell: object, place: str) -> float:
    """The relevance that a cell states."""
    grade = YES_AND_NO.get(plain(cell), label_parsing.number(str(cell)))
    if not math.isfinite(grade):
        raise UserError(f"{place}: the relevance '{shorten(cell)}' is not a number, such as 0 or 1.")
    return grade
