"""`evaluate`, `predict`, `embed` and `export`: the commands that use a finished model."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bert_zoo import console, files
from bert_zoo.inputs import tasks
from bert_zoo.inputs.examples import ExampleFile
from bert_zoo.settings import EmbedSettings, EvaluateSettings, ExportSettings, LoadSettings, PredictSettings
from bert_zoo.workflows.predictor import Model

Answers = Iterator[dict[str, Any]]


def load(settings: LoadSettings) -> Model:
    return Model(settings.model, settings.precision, settings.max_length)


def evaluate(settings: EvaluateSettings) -> dict[str, float]:
    if tasks.chosen(settings, "input") is None:
        files.existing_file(str(settings.input))
    return load(settings)._evaluate(settings)


def export(settings: ExportSettings) -> Path:
    return load(settings)._export(settings)


def predict(settings: PredictSettings) -> Answers | Path:
    output = _check_paths(settings)
    model = load(settings)
    file = ExampleFile(settings.input, settings, False, model._classifier()[1].texts, model._card.columns)
    return _deliver(file, model._predictions(file, settings.batch_size, settings.input), output)


def embed(settings: EmbedSettings) -> Answers | Path:
    output = _check_paths(settings)
    file = ExampleFile(settings.input, settings, labelled=False)
    texts = len(file.columns.texts)
    vectors = load(settings)._embeddings(file, texts, settings.pooling, settings.batch_size, settings.input)
    return _deliver(file, ({"embedding": vector.tolist()} for vector in vectors), output)


def _check_paths(settings: PredictSettings) -> Path | None:
    files.existing_file(settings.input)
    return files.new_file(settings.output, settings.overwrite, [settings.input]) if settings.output else None


def _deliver(file: ExampleFile, answers: Answers, output: Path | None) -> Answers | Path:
    total = sum(1 for _ in file)  # also finds a bad row before the first answer goes out
    if output is None:
        return answers
    with (
        console.progress("Rows", total) as show,
        files.staged(output) as temporary,
        temporary.open("w", encoding="utf-8") as lines,
    ):
        for done, answer in enumerate(answers, 1):
            lines.write(json.dumps(answer, ensure_ascii=False) + "\n")
            show(done, "")
    return output
