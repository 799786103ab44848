"""A stored model of any kind, ready to predict, embed, evaluate and export."""

import functools
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal

import numpy as np
import tensorflow as tf

from bert_zoo import config
from bert_zoo.encoders.backbone import Backbone
from bert_zoo.errors import UserError
from bert_zoo.inputs import batching, labelled, tasks
from bert_zoo.inputs.examples import Example, whole_characters
from bert_zoo.models.embedder import embeddings
from bert_zoo.settings import EvaluateSettings, ExportSettings, Precision
from bert_zoo.store import sources
from bert_zoo.text import template
from bert_zoo.text.template import Formatter
from bert_zoo.training import strategy
from bert_zoo.workflows import heads, saved_model, scoring

_CHUNK_ROWS = 2048  # sorted by length together


class Model:
    """Made by `bert_zoo.load`, and returned by the training functions. It can stand wherever a MODEL can."""

    def __init__(self, source: str, precision: Precision = "auto", max_length: int | None = None) -> None:
        self._stored = sources.open_model(source)
        self._card = self._stored.card
        self._precision = precision
        self._max_length = max_length or self._card.max_length or self._card.encoder.max_position_embeddings
        self._runners: dict[str, scoring.Runner] = {}
        self._formatter = self._card.template and heads.formatter(self._card, self._max_length)
        with strategy.precision(precision):
            self._backbone = Backbone(self._card.encoder)
            self._head = heads.head(self._card, self._backbone, self._formatter) if self._formatter else None
        self._backbone.check_length(self._max_length, "--max_length")
        if self._head is None:
            self._stored.load_into(self._backbone, "encoder/", self._stored.lacks_pooler)
        else:
            self._stored.load_into(self._head)

    def __fspath__(self) -> str:
        return self._stored.source

    def __repr__(self) -> str:
        return f"<bert_zoo.Model {self._card.kind} {self._card.encoder.variant} from {self._stored.source}>"

    @property
    def labels(self) -> list[str]:
        """The classes, in the order of an export's `probabilities`. Empty for a pretrained model."""
        return list(self._card.labels)

    @property
    def backbone(self) -> Backbone:
        """The encoder, as a plain Keras model."""
        return self._backbone

    def tokenize(self, texts: Iterable[str], pairs: Iterable[str] | None = None) -> dict[str, tf.Tensor]:
        """The backbone's inputs for these texts: `token_ids`, `segment_ids` and `padding_mask`."""
        examples = _examples(texts, pairs)
        if not examples:
            raise UserError("texts: there is nothing to tokenize.")
        batch = batching.pad(self._plain(len(examples[0].texts))(batching.text_columns(examples)))
        return {key: batch[key] for key in ("token_ids", "segment_ids", "padding_mask")}

    def predict(
        self, texts: Iterable[str], pairs: Iterable[str] | None = None, *, batch_size: int = 64
    ) -> list[dict[str, Any]]:
        """For each text, its `label` and its `probabilities` by label, or else its `score`."""
        self._check_texts(1 if pairs is None else 2, "predict")
        return list(self._predictions(_examples(texts, pairs), batch_size, None))

    def embed(
        self,
        texts: Iterable[str],
        pairs: Iterable[str] | None = None,
        *,
        pooling: Literal["cls", "mean"] = "mean",
        batch_size: int = 64,
    ) -> np.ndarray:
        """One float32 row for each text, from the last layer."""
        config.convert(pooling, Literal["cls", "mean"], "pooling")
        rows = self._embeddings(_examples(texts, pairs), 1 if pairs is None else 2, pooling, batch_size, None)
        return np.array(list(rows), np.float32).reshape(-1, self._card.encoder.hidden_size)

    def evaluate(self, input: str | Path | None = None, **keywords: Any) -> dict[str, float]:
        """Scores a labelled file, or a `task` in `data_dir`. Takes the keywords of `bert_zoo.evaluate`."""
        settings = config.resolve(EvaluateSettings, {"model": self, "input": input, **keywords})
        return self._as_asked(keywords, settings)._evaluate(settings)

    def export(self, output: str | Path, **keywords: Any) -> Path:
        """Writes the next version of a SavedModel under `output`, and returns that version's folder."""
        settings = config.resolve(ExportSettings, {"model": self, "output": output, **keywords})
        return self._as_asked(keywords, settings)._export(settings)

    def _as_asked(self, keywords: dict[str, Any], settings: EvaluateSettings | ExportSettings) -> "Model":
        if not keywords.keys() & {"precision", "max_length"}:
            return self
        precision = settings.precision if "precision" in keywords else self._precision
        return Model(self._stored.source, precision, settings.max_length or self._max_length)

    def _classifier(self) -> tuple[heads.Head, Formatter]:
        if self._head is None or not self._formatter:
            raise UserError(
                f"{self._stored.source}: it has no trained task head, so it has no labels to give. "
                "Run `bert-zoo finetune` on it first, or use `embed`."
            )
        return self._head, self._formatter

    def _runner(self) -> scoring.Runner:
        return self._runners.setdefault("answers", scoring.Runner(self._classifier()[0].answers))

    def _plain(self, texts: int) -> Formatter:
        return Formatter(self._card.tokenizer, template.plain(self._card.tokenizer, texts == 2), self._max_length)

    def _check_texts(self, given: int, source: str) -> None:
        if given != (needed := self._classifier()[1].texts):
            kinds = ("single texts", "pairs of texts")
            raise UserError(f"{source}: the model takes {kinds[needed - 1]}, but was given {kinds[given - 1]}.")

    def _predictions(
        self, examples: Iterable[Example], batch_size: int, source: str | None
    ) -> Iterator[dict[str, Any]]:
        for row in _stream(self._runner(), self._classifier()[1], examples, batch_size, source):
            if labels := self._card.labels:
                yield {"label": labels[row.argmax()], "probabilities": dict(zip(labels, row.tolist(), strict=True))}
            else:
                yield {"score": row.item()}

    def _embeddings(
        self, examples: Iterable[Example], texts: int, pooling: str, batch_size: int, source: str | None
    ) -> Iterator[np.ndarray]:
        runner = self._runners.setdefault(
            pooling, scoring.Runner(functools.partial(embeddings, self._backbone, pooling))
        )
        return _stream(runner, self._plain(texts), examples, batch_size, source)

    def _evaluate(self, settings: EvaluateSettings) -> dict[str, float]:
        head, formatter = self._classifier()
        if task := tasks.chosen(settings, "input"):
            self._check_texts(len(task.texts), f"--task={settings.task}")
            if bool(task.labels) != bool(self.labels):
                raise UserError(f"--task={settings.task}: one of the task and the model has scores, the other classes.")
            data = labelled.read_task(task, str(settings.data_dir), settings.split or task.report, self.labels)
        elif settings.split:
            raise UserError("--split goes with --task, not with --input.")
        else:
            data = labelled.read_file(str(settings.input), settings, self.labels, formatter.texts, self._card.columns)
        metrics = task.metrics if task else self._card.metrics
        return {
            "examples": len(data.targets),
            **scoring.evaluator(head, formatter, data, metrics, settings.batch_size)(),
        }

    def _export(self, settings: ExportSettings) -> Path:
        if self._head is None:
            return saved_model.write_embedder(self._backbone, self._plain(1), settings)
        return saved_model.write_classifier(*self._classifier(), self.labels, settings)


def _examples(texts: Iterable[str], pairs: Iterable[str] | None) -> list[Example]:
    columns = []
    for name, values in {"texts": texts, "pairs": pairs}.items():
        if isinstance(values, str):
            raise UserError(f"{name}: expected a list of strings, not one string.")
        if values is not None:
            columns.append(list(values))
            for index, value in enumerate(columns[-1]):
                if not isinstance(value, str):
                    raise UserError(f"{name}[{index}]: expected a string, got {value!r}.")
    if len(columns[0]) != len(columns[-1]):
        raise UserError(f"There are {len(columns[0])} texts but {len(columns[-1])} pairs.")
    return [Example(tuple(map(whole_characters, row))) for row in zip(*columns, strict=True)]


def _stream(
    runner: scoring.Runner, formatter: Formatter, examples: Iterable[Example], batch_size: int, source: str | None
) -> Iterator[np.ndarray]:
    """One row of values for each example, in order and in flat memory."""
    fit, remaining = batching.Fit(formatter), iter(examples)
    while chunk := list(itertools.islice(remaining, _CHUNK_ROWS)):
        rows = formatter(batching.text_columns(chunk))
        fit.add(rows)
        yield from runner(rows, batch_size)
    fit.report(source)
