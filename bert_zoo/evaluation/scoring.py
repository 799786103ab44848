"""Scores a stored model on labelled rows, and writes the sheet and the page that `evaluate` can be asked for."""

from pathlib import Path
from typing import Any

from bert_zoo.errors import UserError
from bert_zoo.evaluation import mistakes, report_page, search_scoring
from bert_zoo.fileio import files, output_formats
from bert_zoo.inference import confidence
from bert_zoo.inference.given_rows import GivenRows
from bert_zoo.inference.loaded_model import LoadedModel
from bert_zoo.inputs import tasks
from bert_zoo.inputs.examples import ExampleFile
from bert_zoo.kinds.base import Unlabelled
from bert_zoo.runs import output_file
from bert_zoo.settings.commands import EvaluateSettings


def evaluate(model: LoadedModel, settings: EvaluateSettings) -> dict[str, Any]:
    """The scores on the rows or the task that `settings` names."""
    check_endings(settings)
    if search_scoring.is_asked_for(model, settings):
        return search_scoring.evaluate(model, settings)
    kind = model.predictor.kind
    if settings.per_class and not kind.has_classes:
        raise UserError(f"--per_class: {model.stored.source} has no classes.")
    confidence.check(kind, errors=settings.errors, report=settings.report)
    task = tasks.chosen(settings, "input")
    dataset: Any
    if task:
        predictor = model.predictor_for_task(task, settings.task)
        dataset = kind.read_task(task, settings.data_dir, settings.split or task.report, model.card.labels)
    elif settings.split:
        raise UserError("--split goes with --task, not with --input.")
    else:
        dataset = kind.read(settings.input, settings, model.expected(settings.text_column, settings.pair_column))
        predictor = model.predictor_for(len(dataset.examples[0].texts), dataset.path)
    sheet, page = _claim_files(model, settings, dataset.path)
    ids = _row_ids(model, settings) if sheet else None

    outputs = predictor.outputs(dataset.examples, dataset.path, settings.batch_size)
    kind.warn_if_guessing(outputs, dataset)
    metrics = task.metrics if task else model.card.metrics
    scores = predictor.scores(outputs, dataset, metrics, settings.per_class or kind.always_scores_by_class)
    if sheet:
        mistakes.write_sheet(sheet, mistakes.Marked(dataset, outputs["probabilities"]), ids)
    if page:
        marked = mistakes.Marked(dataset, outputs["probabilities"])
        files.write_text(page, report_page.page(marked, scores, model.stored.source))
    return {"examples": len(dataset.examples), **scores}


def check_endings(settings: EvaluateSettings) -> None:
    """Refuses an `--errors` or a `--report` whose name asks for a format that it is not written in."""
    if settings.errors:
        output_formats.named_by(settings.errors)
    other_endings = (".gz", *output_formats.UNWRITTEN_ENDINGS, *(f".{ending}" for ending in output_formats.FORMATS))
    if settings.report and settings.report.lower().endswith(other_endings):
        raise UserError(f"{settings.report}: --report is an HTML page, so give it the ending .html.")


def _row_ids(model: LoadedModel, settings: EvaluateSettings) -> list[Any] | None:
    """The `id` of each row of `--input`, if it has that column."""
    if settings.input is None:
        return None
    expected = model.expected(settings.text_column, settings.pair_column)
    file = ExampleFile(settings.input, settings, labelled=True, texts=expected.text_count, hints=expected.columns)
    given = GivenRows(Unlabelled(file.path, file))
    return None if given.id_column is None else list(given.ids())


def _claim_files(model: LoadedModel, settings: EvaluateSettings, rows: str) -> tuple[Path | None, Path | None]:
    """Where `--errors` and `--report` go. `rows` is the name of the file that is scored."""

    def claim(flag: str, name: str | None) -> Path | None:
        if name is None:
            return None
        inputs, models = [rows, settings.input, settings.task], [settings.model, *model.stored.weight_files]
        return output_file.claim(name, settings.overwrite, inputs, models, flag)

    sheet, page = claim("--errors", settings.errors), claim("--report", settings.report)
    if sheet and page and sheet.resolve() == page.resolve():
        raise UserError(f"{sheet}: --errors and --report name the same file.")
    return sheet, page
