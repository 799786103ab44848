"""`evaluate`, `predict`, `embed`, `fill_mask` and `export`: the commands that use a finished model."""

import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from bert_zoo import console
from bert_zoo.errors import UserError
from bert_zoo.fileio import files, output_file, spreadsheet
from bert_zoo.inference import confidence, evaluation, saved_model
from bert_zoo.inference.loaded_model import LoadedModel
from bert_zoo.inference.mask_filling import MaskFilling
from bert_zoo.inference.model import Model
from bert_zoo.inputs import table, tasks
from bert_zoo.inputs.examples import ExampleFile
from bert_zoo.kinds.base import Answer, Unlabelled
from bert_zoo.settings.commands import (
    AnswerSettings,
    EmbedSettings,
    EvaluateSettings,
    ExportSettings,
    FillMaskSettings,
    LoadSettings,
    PredictSettings,
)

Answers = Iterator[Answer]

_TEXT_NAMES = ("text", "text_pair")


class _InputTable(NamedTuple):
    """The user's own columns, which a table of answers repeats."""

    names: list[str]
    rows: Iterator[list[Any]]


def load(settings: LoadSettings) -> Model:
    return Model(settings.model, settings.precision, settings.max_length, settings.lower_case, settings.long_text)


def _open(settings: LoadSettings) -> LoadedModel:
    """Opening a model can mean a download, so each command first checks what it can without one."""
    return LoadedModel(settings.model, settings.precision, settings.max_length, settings.lower_case, settings.long_text)


def evaluate(settings: EvaluateSettings) -> dict[str, Any]:
    tasks.chosen(settings, "input")
    table.source_paths(settings.input)
    return evaluation.evaluate(_open(settings), settings)


def export(settings: ExportSettings) -> Path:
    saved_model.check_output(settings)
    table.source_paths(settings.input)
    return saved_model.write(_open(settings), settings)


def predict(settings: PredictSettings) -> Answers | Path | None:
    task = tasks.chosen(settings, "input")
    if settings.split and not task:
        raise UserError("--split goes with --task, not with --input.")
    split = settings.split or "test"
    inputs: list[object] = [settings.task, *table.source_paths(settings.input)]
    if task and settings.data_dir:
        inputs += task.find(settings.data_dir, split)
    model, output = _open_for_output(settings, inputs)
    kind = model.predictor.kind
    confidence.check(kind, threshold=settings.threshold, top_k=settings.top_k)
    if task:
        predictor = model.predictor_for_task(task, settings.task)
        source = kind.read_task_unlabelled(task, settings.data_dir, split)
    else:
        expected = model.expected(settings.text_column, settings.pair_column)
        source = kind.read_unlabelled(settings.input, settings, expected)
        predictor = model.predictor_for(source.text_count, source.name)
    answers = predictor.answers(source, settings.batch_size, settings.threshold, settings.top_k)
    if settings.top_k and _delimiter(settings, output):
        answers = map(confidence.by_rank, answers)
    return _deliver(source, answers, settings, output)


def embed(settings: EmbedSettings) -> Answers | Path | None:
    file = ExampleFile(settings.input, settings, labelled=False)
    model, output = _open_for_output(settings, table.source_paths(settings.input))
    vectors = model.embedder(settings.pooling).embed(file, len(file.columns.texts), settings.batch_size, file.path)
    answers = ({"embedding": vector.tolist()} for vector in vectors)
    return _deliver(Unlabelled(file.path, file), answers, settings, output)


def fill_mask(settings: FillMaskSettings) -> Answers | Path | None:
    if settings.long_text:
        raise UserError("--long_text has no effect on `fill_mask`, which needs each text whole.")
    file = ExampleFile(settings.input, settings, labelled=False, texts=1)
    model, output = _open_for_output(settings, table.source_paths(settings.input))
    filling = MaskFilling(model, settings.precision)
    # All rows are tokenized first, so that a bad one is found before any answer goes out.
    clozes = [filling.cloze(example.texts[0], file.table.place(example.line)) for example in file]
    answers = filling.answers(clozes, settings.top_k, settings.batch_size)
    return _deliver(Unlabelled(file.path, file), answers, settings, output)


def _open_for_output(settings: AnswerSettings, inputs: Sequence[object]) -> tuple[LoadedModel, Path | None]:
    """The model, and the file to write, which must be neither an input nor a part of the model."""
    if settings.output is None:
        return _open(settings), None
    output_file.claim(settings.output, settings.overwrite, inputs, models=[settings.model])
    model = _open(settings)
    # Only now is it known where a model from the hub, or a checkpoint's prefix, keeps its files.
    return model, output_file.claim(settings.output, settings.overwrite, inputs, models=model.stored.weight_files)


def _deliver(
    source: Unlabelled, answers: Answers, settings: AnswerSettings, output: Path | None
) -> Answers | Path | None:
    """Writes the answers to `output`. With none, it prints a table, and returns anything else to the caller."""
    total = sum(1 for _ in source.examples)  # also finds a bad row before the first answer goes out
    delimiter = _delimiter(settings, output)
    if output is None:
        if delimiter is None:
            return answers
        spreadsheet.write(sys.stdout, *_input_table(source), answers, delimiter)
        return None
    encoding = "utf-8-sig" if delimiter else "utf-8"  # without the mark, Excel reads UTF-8 as the local encoding
    with files.staged(output) as temporary, temporary.open("w", encoding=encoding, newline="") as file:
        counted = console.counting("Rows", answers, total)
        if delimiter:
            spreadsheet.write(file, *_input_table(source), counted, delimiter)
        else:
            file.writelines(json.dumps(answer, ensure_ascii=False) + "\n" for answer in counted)
    return output


def _delimiter(settings: AnswerSettings, output: Path | None) -> str | None:
    """The delimiter of the table to write, or None for JSON Lines."""
    if settings.format != "auto":
        return spreadsheet.DELIMITERS.get(settings.format)
    if output is None:
        return None
    return spreadsheet.DELIMITERS.get(output.suffix.lower().removeprefix("."))


def _input_table(source: Unlabelled) -> _InputTable:
    file = source.examples
    if not isinstance(file, ExampleFile):  # a benchmark's own layout, of which only the texts are kept
        return _InputTable(list(_TEXT_NAMES[: source.text_count]), (list(example.texts) for example in file))
    width, names = file.columns.width, file.columns.names
    if not names:
        text_names = dict(zip(file.columns.texts, _TEXT_NAMES, strict=False))
        names = [text_names.get(index, f"column_{index}") for index in range(width)]
    blanks = [""] * width
    return _InputTable(names, ([*cells, *blanks][:width] for _, cells in file.with_cells()))
