"""Scores a model on labelled rows, and writes the sheet and the page that `evaluate` can be asked for."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bert_zoo.errors import UserError
from bert_zoo.evaluation import abstaining, baseline, corpus_scoring, mistakes, report_page, search_scoring
from bert_zoo.fileio import files, output_formats
from bert_zoo.inference import confidence, export_folder, opening
from bert_zoo.inference.given_rows import GivenRows
from bert_zoo.inference.usable_model import UsableModel
from bert_zoo.inputs import tasks
from bert_zoo.inputs.examples import ExampleFile
from bert_zoo.kinds.base import Unlabelled
from bert_zoo.runs import output_file
from bert_zoo.settings.commands import EvaluateSettings

_NEED_ONE_CLASS = ("errors", "report", "out_of_scope", "threshold", "wanted_accuracy")


def evaluate(model: UsableModel, settings: EvaluateSettings) -> dict[str, Any]:
    """The scores on the rows or the task that `settings` names."""
    check_endings(settings)
    if not settings.masked_lm and search_scoring.is_asked_for(model, settings):
        return search_scoring.evaluate(model, settings)
    if corpus_scoring.is_asked_for(model, settings):
        return corpus_scoring.evaluate(model, settings)
    kind = model.predictor.kind
    if settings.per_class and not kind.has_classes:
        raise UserError(f"--per_class: {model.source} has no classes.")
    confidence.check(kind, **{name: getattr(settings, name) for name in _NEED_ONE_CLASS})
    task = tasks.chosen(settings, "input")
    dataset: Any
    if task:
        predictor = model.predictor_for_task(task, settings.task)
        dataset = kind.read_task(task, settings.data_dir, settings.split or task.report, _labels(model, settings))
    elif settings.split:
        raise UserError("--split goes with --task, not with --input.")
    else:
        expected = model.expected(settings.text_column, settings.pair_column)
        dataset = kind.read(settings.input, settings, expected._replace(labels=_labels(model, settings)))
        predictor = model.predictor_for(len(dataset.examples[0].texts), dataset.path)
    older = _open_baseline(model, settings)
    written = _claim_files([model, older] if older else [model], settings, dataset.path)
    ids = _row_ids(model, settings) if settings.errors or settings.changes else None

    outputs = predictor.outputs(dataset.examples, dataset.path, settings.batch_size)
    marked = mistakes.Marked(dataset, outputs["probabilities"]) if kind.has_confidence else None
    if settings.out_of_scope is not None:
        outputs, dataset, ids_in_scope = abstaining.in_scope(outputs, dataset, ids)
    else:
        ids_in_scope = ids
    kind.warn_if_guessing(outputs, dataset)
    metrics = task.metrics if task else model.card.metrics
    per_class = settings.per_class or kind.always_scores_by_class
    scores = predictor.scores(outputs, dataset, metrics, per_class)
    if older:
        sides = baseline.Side(predictor, outputs, dataset), baseline.side_of(older, dataset, settings.batch_size)
        scores |= baseline.compare(*sides, metrics, per_class)
        if settings.changes:
            baseline.write_sheet(written["changes"], *sides, ids_in_scope)
    if marked:
        threshold = predictor.threshold if settings.threshold is None else settings.threshold
        scores |= abstaining.scores(marked, threshold, settings.wanted_accuracy)
        if settings.errors:
            mistakes.write_sheet(written["errors"], marked, ids)
        if settings.report:
            page = report_page.page(marked, scores, model.source, predictor.explanations)
            files.write_text(written["report"], page)
    return {"examples": len(dataset.examples), **scores}


def _labels(model: UsableModel, settings: EvaluateSettings) -> tuple[str, ...]:
    """The labels that the rows may have: the model's classes, and then any that marks a text of no class."""
    if settings.out_of_scope is None:
        return model.card.labels
    if settings.out_of_scope in model.card.labels:
        raise UserError(f"--out_of_scope: '{settings.out_of_scope}' is one of the model's classes. Use --per_class.")
    return (*model.card.labels, settings.out_of_scope)


def _open_baseline(model: UsableModel, settings: EvaluateSettings) -> UsableModel | None:
    """It reads texts as it was trained to, whatever the flags say of the model."""
    if settings.baseline is None:
        return None
    is_export = export_folder.named_by(settings.baseline) is not None
    older = opening.open_model(settings.baseline, "auto" if is_export else settings.precision)
    baseline.check(model, older)
    return older


def check_endings(settings: EvaluateSettings) -> None:
    """Refuses a file to write whose name asks for a format that it is not written in."""
    for sheet in filter(None, (settings.errors, settings.changes)):
        output_formats.named_by(sheet)
    if settings.changes and not settings.baseline:
        raise UserError("--changes lists the rows that another model answers otherwise, so it needs --baseline.")
    other_endings = (".gz", *output_formats.UNWRITTEN_ENDINGS, *(f".{ending}" for ending in output_formats.FORMATS))
    if settings.report and settings.report.lower().endswith(other_endings):
        raise UserError(f"{settings.report}: --report is an HTML page, so give it the ending .html.")


def _row_ids(model: UsableModel, settings: EvaluateSettings) -> list[Any] | None:
    """The `id` of each row of `--input`, if it has that column."""
    if settings.input is None:
        return None
    expected = model.expected(settings.text_column, settings.pair_column)
    file = ExampleFile(settings.input, settings, labelled=True, texts=expected.text_count, hints=expected.columns)
    given = GivenRows(Unlabelled(file.path, file))
    return None if given.id_column is None else list(given.ids())


def _claim_files(models: Sequence[UsableModel], settings: EvaluateSettings, rows: str) -> dict[str, Path]:
    """Where each file that is asked for goes, by its flag. `rows` is the name of the file that is scored."""
    own_files = [file for model in models for file in model.files]
    inputs = [rows, settings.input, settings.task, *own_files]
    model_files = [settings.model, settings.baseline, *own_files]
    claimed: dict[str, Path] = {}
    for flag in ("errors", "changes", "report"):
        if name := getattr(settings, flag):
            path = output_file.claim(name, settings.overwrite, inputs, model_files, f"--{flag}")
            for other_flag, other_path in claimed.items():
                if path.resolve() == other_path.resolve():
                    raise UserError(f"{path}: --{other_flag} and --{flag} name the same file.")
            claimed[flag] = path
    return claimed
