"""Checks what a Python caller passes to `Model`, and turns it into examples."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from bert_zoo.errors import UserError, shorten
from bert_zoo.fileio.memory_table import is_data_frame, is_memory_table
from bert_zoo.inputs.examples import Example, from_memory, whole_characters
from bert_zoo.inputs.questions import Question
from bert_zoo.kinds.base import Expected


def examples(
    texts: Any, pairs: Any, expected: Expected, text_column: str | None = None, pair_column: str | None = None
) -> list[Example]:
    """One example for each string of `texts`, or for each row if `texts` is a DataFrame or a list of dicts."""
    if not is_data_frame(texts):
        texts = _as_list(texts, "texts", "a list of strings")
    if is_memory_table(texts):
        if pairs is not None:
            raise UserError("pairs: a table holds both texts of a pair. Name the second with --pair_column.")
        return from_memory(texts, expected.text_count, expected.columns, text_column, pair_column)
    if texts and (text_column is not None or pair_column is not None):
        raise UserError("--text_column and --pair_column go with a DataFrame or a list of dicts, not with strings.")
    columns = [_strings(texts, "texts")]
    if pairs is not None:
        columns.append(_strings(_as_list(pairs, "pairs", "a list of strings"), "pairs"))
        if len(columns[0]) != len(columns[1]):
            raise UserError(f"There are {len(columns[0])} texts but {len(columns[1])} pairs.")
    return [Example(row) for row in zip(*columns, strict=True)]


def questions(examples: Sequence[Example], choices: Any) -> list[Question]:
    """The examples, each with its own list of choices."""
    choice_lists = _as_list(choices, "choices", "a list of choices for each text")
    if len(choice_lists) != len(examples):
        raise UserError(f"There are {len(examples)} texts but {len(choice_lists)} lists of choices.")
    found = []
    for index, (example, given) in enumerate(zip(examples, choice_lists, strict=True)):
        name = f"choices[{index}]"
        strings = _strings(_as_list(given, name, "a list of strings"), name)
        if not strings or not all(strings):
            raise UserError(f"{name}: expected a list of strings that are not empty, got {shorten(repr(given))}.")
        found.append(Question(example.texts, choices=tuple(strings)))
    return found


def _as_list(values: Any, name: str, wanted: str) -> list[Any]:
    if isinstance(values, str):
        raise UserError(f"{name}: expected {wanted}, not one string.")
    # To iterate over a dict or a DataFrame would give its keys.
    if not isinstance(values, Iterable) or isinstance(values, bytes | Mapping) or is_data_frame(values):
        raise UserError(f"{name}: expected {wanted}, not {'None' if values is None else type(values).__name__}.")
    return list(values)


def _strings(values: list[Any], name: str) -> list[str]:
    for index, value in enumerate(values):
        if not isinstance(value, str):
            raise UserError(f"{name}[{index}]: expected a string, got {shorten(repr(value))}.")
    return [whole_characters(value) for value in values]
