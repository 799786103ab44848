"""Reads the reading tasks: CMRC's and SQuAD's passages, C3's questions and ChID's blanks."""

import contextlib
import dataclasses
import itertools
import json
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from bert_zoo.console import log
from bert_zoo.errors import UserError, shorten, some
from bert_zoo.fileio import files
from bert_zoo.fileio.memory_table import MemoryTable, TableSource
from bert_zoo.fileio.paths import locate
from bert_zoo.fileio.text_file import TextFile
from bert_zoo.formatting.choices import BLANK
from bert_zoo.inputs import understood
from bert_zoo.inputs.examples import whole_characters
from bert_zoo.tables import json_rows


class Question(NamedTuple):
    """One question of a reading task.

    Attributes:
        texts: A question and its passage; a document and its question; or the text before a blank and after it.
        id: The benchmark's name for it.
        answers: For a span, all the answers that count as right.
        choices: The answers to choose from, if the task has any.
        target: The index of the right choice, or the character at which the first answer starts.
        group: The same for blanks that share their choices and use none twice, and otherwise None.
        is_impossible: Whether the right answer is that the passage has none, as in SQuAD 2.0.
    """

    texts: tuple[str, ...]
    id: str | int = ""
    answers: tuple[str, ...] = ()
    choices: tuple[str, ...] = ()
    target: int | None = None
    group: tuple[str, int] | None = None
    is_impossible: bool = False


@dataclasses.dataclass(frozen=True)
class Questions:
    """The questions of one split, and their name in messages."""

    path: str
    examples: Sequence[Question]

    def fingerprint(self) -> str:
        """A hash that runs store. It leaves out `group`, which holds a path."""
        rows = [(each.texts, each.id, each.answers, each.choices, each.target) for each in self.examples]
        return files.digest_json(rows)


def read(style: str, paths: Sequence[Path], labelled: bool, encoding: str | None = None) -> Questions:
    """The questions of all `paths`, in order. `style` is that of `QuestionAnsweringConfig`."""
    reader = _READERS[style]
    examples = [question for path in paths for question in reader(TextFile(path, encoding))]
    return checked(examples, some(paths), labelled)


def checked(examples: Sequence[Question], source: str, labelled: bool) -> Questions:
    """The questions that were read from `source`, once they have been checked and logged."""
    if not examples:
        raise UserError(f"{source}: it has no questions.")
    if labelled:
        _check_answers(examples, source)
    impossible = sum(question.is_impossible for question in examples) if labelled else 0
    of_them = f", of which {impossible:,} have no answer" if impossible else ""
    log.info("%s: %s questions%s.", source, f"{len(examples):,}", of_them)
    if labelled:
        first = next(question for question in examples if not question.is_impossible)
        answer = first.answers[0] if first.answers else first.choices[first.target or 0]
        understood.log_row(f"{source}, question {first.id}", first.texts, f"the answer {understood.quoted(answer)}")
    return Questions(source, examples)


def read_file(style: str, source: TableSource, labelled: bool, encoding: str | None = None) -> Questions:
    """The questions of a file that the user named."""
    if isinstance(source, MemoryTable):
        raise UserError(f"{source}: this needs a JSON file in the reading task's own layout. Pass the file's path.")
    return read(style, [locate(source)], labelled, encoding)


def _check_answers(examples: Sequence[Question], source: str) -> None:
    if all(question.is_impossible for question in examples):  # as in a test file whose answers are kept secret
        raise UserError(f"{source}: none of its questions has an answer.")
    for question in examples:
        if not question.answers and question.target is None and not question.is_impossible:
            hint = " ChID's answers lie beside the file, as in train_answer.json." if question.group else ""
            if not question.choices:
                hint = ' If its passage has none, give it "is_impossible": true.'
            raise UserError(f"{source}: question {question.id} has no answer.{hint}")


@contextlib.contextmanager
def expecting(place: str, layout: str) -> Iterator[None]:
    """Reports a missing key or a wrong type inside the block as a file that does not have `layout`."""
    try:
        yield
    except UserError:
        raise
    except KeyError as error:
        raise UserError(f"{place}: expected {layout} (it has no {error}).") from None
    except (IndexError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise UserError(f"{place}: expected {layout} ({error}).") from None


def _text(value: Any) -> str:
    if not isinstance(value, str | int | float):  # some of CMRC's answers are bare numbers
        raise TypeError(f"{json.dumps(value)[:30]} is not text")
    return whole_characters(str(value))


def _choices(values: Any) -> tuple[str, ...]:
    if not isinstance(values, list) or len(values) < 2:
        raise TypeError("there must be a list of two or more choices")
    return tuple(_text(value) or " " for value in values)  # to a model, an empty string is padding


def _read_spans(file: TextFile) -> Iterator[Question]:
    """SQuAD's layout, or that of CMRC's authors, which is a list of passages with other names for the keys."""
    document = json_rows.json_document(file)
    if isinstance(document, list):
        passages = document
    else:
        with expecting(str(file.path), "SQuAD's layout"):
            passages = [passage for article in document["data"] for passage in _passages(article)]
    question_numbers = itertools.count()
    for number, passage in enumerate(passages, 1):
        with expecting(f"{file.path}, passage {number}", "SQuAD's layout"):
            text = passage.get("context_text") or passage["context"]
            for entry in passage["qas"]:
                yield span_question(entry, text, next(question_numbers))


def _passages(article: dict[str, Any]) -> list[Any]:
    """In the files of `transformers`' scripts, a single question with its passage stands in place of an article."""
    return [{**article, "qas": [article]}] if "question" in article else article["paragraphs"]


def span_question(entry: dict[str, Any], context: Any, number: int) -> Question:
    """One question in SQuAD's terms, about the passage `context`. Its `number` stands in for an id that it lacks."""
    passage = _text(context)
    texts = (_text(entry.get("query_text") or entry["question"]), passage)
    question_id = next((entry[key] for key in ("query_id", "id") if entry.get(key) is not None), number)
    if _is_true(entry.get("is_impossible")):  # any answers beside this mark are only plausible ones
        return Question(texts, question_id, is_impossible=True)
    answers = _answers(entry.get("answers"))
    if not answers:
        has_empty_list = entry.get("answers") is not None
        return Question(texts, question_id, is_impossible=has_empty_list and entry.get("is_impossible") is None)
    answer_texts = tuple(_text(answer["text"]) for answer in answers)
    start = _find_answer(passage, answer_texts[0], stated_start=int(float(answers[0].get("answer_start") or 0)))
    return Question(texts, question_id, answer_texts, target=start)


def _is_true(value: Any) -> bool:
    spelling = str(value).strip().lower()
    if spelling not in ("true", "1", "false", "0", "none"):
        raise ValueError(f"is_impossible is {shorten(value)!r}, not true or false")
    return spelling in ("true", "1")


def _answers(stored: Any) -> list[dict[str, Any]]:
    """Each answer's `text`, and perhaps its `answer_start`. `datasets` stores a list for each of these two keys."""
    if isinstance(stored, dict) and isinstance(stored["text"], list):
        starts = stored.get("answer_start") or [0] * len(stored["text"])
        return [{"text": text, "answer_start": start} for text, start in zip(stored["text"], starts, strict=True)]
    if isinstance(stored, dict):
        return [stored]
    if not isinstance(stored, list | None):
        raise TypeError("its answers are not a list")
    return [answer if isinstance(answer, dict) else {"text": answer} for answer in stored or ()]


def _find_answer(passage: str, answer: str, stated_start: int) -> int | None:
    """Some offsets in CMRC are a few characters out, so the occurrence nearest to the stated one is taken."""
    if not answer.strip():
        return None
    starts = [found.start() for found in re.finditer(f"(?={re.escape(answer)})", passage)]
    return min(starts, key=lambda start: abs(start - stated_start), default=None)


def _read_choice_questions(file: TextFile) -> Iterator[Question]:
    layout = "C3's layout, a list of [lines, questions, id]"
    documents = json_rows.json_document(file)
    if not isinstance(documents, list):
        raise UserError(f"{file.path}: expected {layout}.")
    question_count = 0
    for number, document in enumerate(documents, 1):
        with expecting(f"{file.path}, document {number}", layout):
            lines, entries = document[0], document[1]
            text = "\n".join(map(_text, lines))
            for entry in entries:
                choices = _choices(entry["choice"])
                target = None
                if "answer" in entry:
                    if entry["answer"] not in entry["choice"]:
                        raise ValueError(f"the answer '{entry['answer']}' is not one of its choices")
                    target = entry["choice"].index(entry["answer"])
                texts = (text, _text(entry["question"]))
                yield Question(texts, entry.get("id", question_count), choices=choices, target=target)
                question_count += 1


def _read_blanks(file: TextFile) -> Iterator[Question]:
    """ChID. A line of CLUE's has several passages and tagged blanks, and a line of FewCLUE's has one of each."""
    answer_file = file.path.with_name(f"{file.path.stem}_answer.json")
    answer_by_tag = files.read_json(answer_file) if answer_file.is_file() else {}
    for line, record in json_rows.json_objects(file):
        with expecting(f"{file.path}, line {line}", "ChID's layout"):
            choices = _choices(record["candidates"])
            is_clue = isinstance(record["content"], list)
            passages = record["content"] if is_clue else [record["content"]]
            blanks = [blank for passage in passages for blank in re.finditer(BLANK, _text(passage))]
            if not blanks or (len(blanks) > 1 and not is_clue):
                raise ValueError(f"it has {len(blanks)} blanks such as #idiom#")
            for blank in blanks:
                if is_clue:
                    name, answer, group = blank[0], answer_by_tag.get(blank[0]), (str(file.path), line)
                else:
                    name, answer, group = str(record.get("id", line)), record.get("answer"), None
                texts = (blank.string[: blank.start()], blank.string[blank.end() :])
                question_id = int(name) if name.isdecimal() else name
                yield Question(texts, question_id, choices=choices, target=_choice_index(answer, choices), group=group)


def _choice_index(answer: Any, choices: tuple[str, ...]) -> int | None:
    if answer is None:
        return None
    if float(answer) not in range(len(choices)):
        raise ValueError(f"the answer {answer} is not one of its candidates")
    return int(float(answer))


_READERS: dict[str, Callable[[TextFile], Iterator[Question]]] = {
    "span": _read_spans,
    "question": _read_choice_questions,
    "blank": _read_blanks,
}
