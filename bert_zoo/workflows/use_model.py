"""`evaluate`, `predict`, `embed`, `fill_mask` and `export`: the commands that use a finished model."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from bert_zoo import console
from bert_zoo.errors import UserError
from bert_zoo.evaluation import scoring
from bert_zoo.fileio import output_formats
from bert_zoo.fileio.output_formats import Format
from bert_zoo.fileio.sheet import Sheet
from bert_zoo.inference import answer_sheet, confidence, opening
from bert_zoo.inference.given_rows import GivenRows
from bert_zoo.inference.mask_filling import MaskFilling
from bert_zoo.inference.usable_model import UsableModel
from bert_zoo.inputs import tasks
from bert_zoo.inputs.examples import Example, ExampleFile, whole_characters
from bert_zoo.kinds.base import Answer, Unlabelled
from bert_zoo.model import Model
from bert_zoo.runs import output_file
from bert_zoo.serving import saved_model
from bert_zoo.settings.commands import (
    AnswerSettings,
    EmbedSettings,
    EvaluateSettings,
    ExportSettings,
    FillMaskSettings,
    LoadSettings,
    PredictSettings,
)
from bert_zoo.tables import table

Answers = Iterator[Answer]


def load(settings: LoadSettings) -> Model:
    return Model(settings.model, settings.precision, settings.max_length, settings.lower_case, settings.long_text)


def _open(settings: LoadSettings) -> UsableModel:
    """Opening a model can mean a download, so each command first checks what it can without one."""
    return opening.open_model(
        settings.model, settings.precision, settings.max_length, settings.lower_case, settings.long_text
    )


def evaluate(settings: EvaluateSettings) -> dict[str, Any]:
    tasks.chosen(settings, "input")
    scoring.check_endings(settings)
    table.source_paths(settings.input)
    table.source_paths(settings.corpus)
    return scoring.evaluate(_open(settings), settings)


def export(settings: ExportSettings) -> Path:
    saved_model.check_output(settings)
    table.source_paths(settings.input)
    return saved_model.write(opening.with_weights(_open(settings), "`export`"), settings)


def predict(settings: PredictSettings) -> Answers | Path | None:
    typed = _typed_row(settings)
    task = None if typed else tasks.chosen(settings, "input")
    if settings.split and not task:
        raise UserError("--split goes with --task, not with --input.")
    split = settings.split or "test"
    inputs: list[object] = [settings.task, *table.source_paths(settings.input)]
    if task and settings.data_dir:
        inputs += task.find(settings.data_dir, split)
    format = _check_output(settings, inputs)
    model, output = _open_for_output(settings, inputs)
    kind = model.predictor.kind
    model.predictor.check(settings.threshold, settings.top_k, settings.explain)
    if task:
        predictor = model.predictor_for_task(task, settings.task)
        source = kind.read_task_unlabelled(task, settings.data_dir, split)
    elif typed:
        _check_takes_typed_row(model, settings)
        source, predictor = typed, model.predictor_for(typed.text_count, "--text_pair")
    else:
        expected = model.expected(settings.text_column, settings.pair_column)
        source = kind.read_unlabelled(settings.input, settings, expected)
        predictor = model.predictor_for(source.text_count, source.name)
    answers = predictor.answers(source, settings.batch_size, settings.threshold, settings.top_k, settings.explain)
    if (settings.top_k or predictor.top_k) and format.is_table:
        answers = map(confidence.by_rank, answers)
    return _deliver(source, answers, format, output)


def embed(settings: EmbedSettings) -> Answers | Path | None:
    inputs = table.source_paths(settings.input)
    format = _check_output(settings, inputs, of_vectors=True)
    source, text_count = _typed_row(settings), 1
    if source is None:
        file = _unlabelled_file(settings)
        source, text_count = Unlabelled(file.path, file), len(file.columns.texts)
    model, output = _open_for_output(settings, inputs)
    embedder, prompt = model.embedder(settings.pooling), model.prompt(settings.prompt)
    vectors = embedder.embed(source.examples, text_count, settings.batch_size, source.name, prompt)
    answers = ({"embedding": vector if format.has_vectors else vector.tolist()} for vector in vectors)
    return _deliver(source, answers, format, output)


def fill_mask(settings: FillMaskSettings) -> Answers | Path | None:
    if settings.long_text:
        raise UserError("--long_text has no effect on `fill_mask`, which needs each text whole.")
    inputs = table.source_paths(settings.input)
    format = _check_output(settings, inputs)
    source, place = _typed_row(settings), lambda line: "--text"
    if source is None:
        file = _unlabelled_file(settings, text_count=1)
        source, place = Unlabelled(file.path, file), file.table.place
    model, output = _open_for_output(settings, inputs)
    filling = MaskFilling(opening.with_weights(model, "`fill_mask`"), settings.precision)
    # All rows are tokenized first, so that a bad one is found before any answer goes out.
    clozes = [filling.cloze(example.texts[0], place(example.line)) for example in source.examples]
    answers = filling.answers(clozes, settings.top_k, settings.batch_size)
    return _deliver(source, answers, format, output)


def _typed_row(settings: AnswerSettings) -> Unlabelled | None:
    """The one row of `--text`, if that is given."""
    texts = tuple(map(whole_characters, settings.typed_texts))
    return Unlabelled(None, [Example(texts)]) if texts else None


def _check_takes_typed_row(model: UsableModel, settings: PredictSettings) -> None:
    if model.predictor.kind.takes_choices:
        raise UserError("--text: this model needs choices too. Give its questions in a file, with --input.")
    if model.predictor.text_count == 2 and settings.text_pair is None and not model.card.takes_any_text_count:
        raise UserError("--text: this model takes pairs of texts. Give the second with --text_pair.")


def _unlabelled_file(settings: AnswerSettings, text_count: int | None = None) -> ExampleFile:
    assert settings.input is not None
    return ExampleFile(settings.input, settings, labelled=False, texts=text_count)


def _check_output(settings: AnswerSettings, inputs: Sequence[object], of_vectors: bool = False) -> Format:
    """Refuses an `--output` that cannot be written, before any work.

    Returns:
        The format that `--format` names; or else the one that the output's ending names; or else JSON Lines.
    """
    named = None
    if settings.output is not None:
        output_file.claim(settings.output, settings.overwrite, inputs, models=[settings.model])
        named = output_formats.named_by(settings.output, of_vectors)
    if settings.format == "auto":
        return named or output_formats.JSON_LINES
    if named and not named.is_text:
        raise UserError(f"{settings.output}: its ending names another format than --format. Change one of the two.")
    return output_formats.FORMATS[settings.format]


def _open_for_output(settings: AnswerSettings, inputs: Sequence[object]) -> tuple[UsableModel, Path | None]:
    """The model, and the file to write, which must be neither an input nor a part of the model."""
    model = _open(settings)
    if settings.output is None:
        return model, None
    # Only now is it known where a model from the hub, or a checkpoint's prefix, keeps its files.
    return model, output_file.claim(settings.output, settings.overwrite, [*inputs, *model.files], model.files)


def _deliver(source: Unlabelled, answers: Answers, format: Format, output: Path | None) -> Answers | Path | None:
    """Writes the answers to `output`. With none, it prints a table, and returns anything else to the caller."""
    total = sum(1 for _ in source.examples)  # also finds a bad row before the first answer goes out
    given = GivenRows(source)
    if output is None:
        if not format.is_table:
            return answer_sheet.with_ids(given, answers)
        format.write(sys.stdout, answer_sheet.of(given, answers, total, format))
        return None
    format.check(Sheet(given.names, given, total), output.name)
    counted = console.counting("Rows", answers, total)
    output_formats.write(output, format, answer_sheet.of(given, counted, total, format))
    return output
