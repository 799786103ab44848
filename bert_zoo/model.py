"""`bert_zoo.Model`: the public face of a stored model."""

import functools
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Unpack

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from bert_zoo.encoders.backbone import Backbone
from bert_zoo.errors import UserError
from bert_zoo.evaluation import scoring
from bert_zoo.formatting import batching
from bert_zoo.inference import opening, python_input
from bert_zoo.inference.mask_filling import MaskFilling
from bert_zoo.inference.preprocessor import Preprocessor
from bert_zoo.inference.usable_model import UsableModel
from bert_zoo.kinds.base import Expected, Unlabelled
from bert_zoo.runs import output_folder
from bert_zoo.serving import saved_model
from bert_zoo.settings import keyword_types, schema
from bert_zoo.settings.commands import (
    EmbedSettings,
    EvaluateSettings,
    ExportSettings,
    FillMaskSettings,
    LoadSettings,
    LongText,
    Precision,
    PredictSettings,
)
from bert_zoo.settings.keywords import names_keywords
from bert_zoo.settings.python_types import AnyPath, DataFrame, Table
from bert_zoo.store import model_folder

Texts = Iterable[str] | DataFrame | Iterable[Mapping[str, Any]]


class Model:
    """A stored model of any kind, ready to predict, embed, evaluate and export.

    `bert_zoo.load` makes one, and the training functions return one. It can be passed wherever a model's path can.
    One that was loaded from an export can only predict, embed and evaluate.
    """

    temporary_folder: object = None  # keeps the folder of a model that was trained with no `output`

    def __init__(
        self,
        source: str,
        precision: Precision = "auto",
        max_length: int | None = None,
        lower_case: bool | None = None,
        long_text: LongText | None = None,
    ) -> None:
        self._options: dict[str, Any] = {
            "precision": precision,
            "max_length": max_length,
            "lower_case": lower_case,
            "long_text": long_text,
        }
        self._loaded = opening.open_model(source, **self._options)

    def __fspath__(self) -> str:
        return self._loaded.source

    def __repr__(self) -> str:
        card = self._loaded.card
        variant = card.encoder.variant if card.encoder else "export"
        return f"<bert_zoo.Model {card.kind} {variant} from {self._loaded.source}>"

    @property
    def labels(self) -> list[str]:
        """The classes, in the order of an export's `probabilities`. Empty for a model that has none."""
        return list(self._loaded.card.labels)

    @property
    def backbone(self) -> Backbone:
        """The encoder, as a Keras model. Training it changes this model's answers, but not its folder."""
        return opening.with_weights(self._loaded, "`backbone`").backbone

    @functools.cached_property
    def preprocessor(self) -> Preprocessor:
        """The Keras layer from a batch of strings, or a tuple of two, to the backbone's inputs."""
        model = opening.with_weights(self._loaded, "`preprocessor` and `tokenize`")
        card = model.card
        return Preprocessor(
            card.tokenizer, card.plain_template(pair=False), card.plain_template(pair=True), model.max_length
        )

    @names_keywords
    def tokenize(self, texts: Iterable[str], pairs: Iterable[str] | None = None) -> dict[str, tf.Tensor]:
        """The backbone's inputs for these texts: `token_ids`, `segment_ids` and `padding_mask`, each [texts, L]."""
        examples = python_input.examples(texts, pairs, Expected())
        if not examples:
            raise UserError("texts: there is nothing to tokenize.")
        columns = batching.text_columns(examples)
        return self.preprocessor(tuple(columns) if len(columns) == 2 else columns[0])

    @names_keywords
    def predict(
        self,
        texts: Texts,
        pairs: Iterable[str] | None = None,
        *,
        choices: Iterable[Sequence[str]] | None = None,
        threshold: float | None = None,
        top_k: int | None = None,
        explain: bool = False,
        batch_size: int = 64,
        text_column: str | int | None = None,
        pair_column: str | int | None = None,
    ) -> list[dict[str, Any]]:
        """Answers each text, in order.

        Args:
            texts: strings; or a DataFrame or a list of dicts, whose text columns are found as a file's are.
            pairs: the second text of each pair, for a model that takes pairs.
            choices: a list of choices for each text, for a multiple-choice model.
            threshold: the confidence below which a classifier's answer is marked as `abstained`.
            top_k: how many of a classifier's highest probabilities to give.
            explain: whether to add an `explanation`, which says how much each word speaks for the answer.
            batch_size: rows in one call of the model.
            text_column: the table's column of texts, where that is not clear.
            pair_column: its column of second texts.

        Returns:
            For each text, its `label`, `probabilities` and `confidence`; or its `score`, `entities` or `answer`.
        """
        checked = _checked(batch_size=batch_size, text_column=text_column, pair_column=pair_column)
        limits = schema.check(PredictSettings, {"threshold": threshold, "top_k": top_k}, None)
        self._loaded.predictor.check(**limits, explain=explain)
        columns = checked["text_column"], checked["pair_column"]
        examples: Sequence[Any] = python_input.examples(texts, pairs, self._loaded.expected(*columns), *columns)
        takes_choices = self._loaded.predictor.kind.takes_choices
        if choices is not None and not takes_choices:
            raise UserError("choices: this model takes none.")
        if choices is None and takes_choices:
            raise UserError("choices: this model needs a list for each text.")
        if takes_choices:
            examples = python_input.questions(examples, choices)
        if not examples:
            return []
        predictor = self._loaded.predictor_for(len(examples[0].texts), "predict")
        return list(predictor.answers(Unlabelled(None, examples), checked["batch_size"], explain=explain, **limits))

    @names_keywords
    def embed(
        self,
        texts: Texts,
        pairs: Iterable[str] | None = None,
        *,
        pooling: Literal["cls", "mean"] | None = None,
        prompt: str | None = None,
        batch_size: int = 64,
        text_column: str | int | None = None,
        pair_column: str | int | None = None,
    ) -> npt.NDArray[np.float32]:
        """One vector for each text, as an array [texts, width].

        Args:
            texts: strings; or a DataFrame or a list of dicts, whose text columns are found as a file's are.
            pairs: a second text to read together with each text.
            pooling: the last layer's state at the first token, or its mean over all tokens. By default a
                sentence-transformers model gives what its own library gives, and any other model the mean.
            prompt: the name of one of the model's prompts, such as "query" or "passage", or a text to put first.
            batch_size: rows in one call of the model.
            text_column: the table's column of texts, where that is not clear.
            pair_column: its column of second texts.
        """
        checked = _checked(batch_size=batch_size, text_column=text_column, pair_column=pair_column)
        embedder = self._loaded.embedder(schema.convert(pooling, Literal["cls", "mean"] | None, "pooling"))
        prefix = self._loaded.prompt(schema.convert(prompt, str | None, "prompt"))
        examples = python_input.examples(texts, pairs, Expected(), checked["text_column"], checked["pair_column"])
        if not examples:
            return np.zeros((0, embedder.width), np.float32)
        return np.array(list(embedder.embed(examples, len(examples[0].texts), checked["batch_size"], None, prefix)))

    @names_keywords
    def fill_mask(self, texts: Iterable[str], *, top_k: int = 5, batch_size: int = 64) -> list[dict[str, Any]]:
        """Asks a pre-trained model what belongs at each `{mask}` of each text.

        Args:
            texts: strings, each with at least one `{mask}`.
            top_k: how many tokens to give for each mask.
            batch_size: rows in one call of the model.

        Returns:
            For each text, its `candidates`: for each mask, a list of `token` and `probability`.
        """
        limits = schema.check(FillMaskSettings, {"top_k": top_k, "batch_size": batch_size}, None)
        filling, examples = self._mask_filling, python_input.examples(texts, None, Expected(text_count=1))
        clozes = [filling.cloze(example.texts[0], f"texts[{index}]") for index, example in enumerate(examples)]
        return list(filling.answers(clozes, **limits))

    @functools.cached_property
    def _mask_filling(self) -> MaskFilling:
        return MaskFilling(opening.with_weights(self._loaded, "`fill_mask`"), self._options["precision"])

    @names_keywords
    def evaluate(self, input: Table | None = None, **keywords: Unpack[keyword_types.ModelEvaluate]) -> dict[str, Any]:
        """Scores labelled rows, or a `task` in `data_dir`, as `bert_zoo.evaluate` does.

        `max_length`, `long_text`, `precision` and `lower_case` are by default those that the model was loaded with.

        Returns:
            The number of `examples`, and each score by its name.
        """
        settings = schema.resolve(EvaluateSettings, {**keywords, "model": self, "input": input})
        return scoring.evaluate(self._loaded_with(settings, keywords), settings)

    @names_keywords
    def export(self, output: AnyPath, **keywords: Unpack[keyword_types.ModelExport]) -> Path:
        """Writes the next version of a SavedModel under `output`, as `bert_zoo.export` does.

        `max_length`, `long_text`, `precision` and `lower_case` are by default those that the model was loaded with.

        Returns:
            The new version's folder.
        """
        settings = schema.resolve(ExportSettings, {**keywords, "model": self, "output": output})
        return saved_model.write(opening.with_weights(self._loaded_with(settings, keywords), "`export`"), settings)

    @names_keywords
    def save(self, output: AnyPath, *, overwrite: bool = False) -> Path:
        """Copies the stored model to the model folder `output`, as `bert_zoo.convert(to="zoo")` does."""
        stored = opening.with_weights(self._loaded, "`save`").stored
        folder = output_folder.claim_afresh(os.fspath(output), "convert", overwrite, [stored.source])
        with folder.staged() as staging:
            model_folder.copy(staging, stored)
        return folder.path

    def _loaded_with(self, settings: LoadSettings, keywords: Mapping[str, Any]) -> UsableModel:
        """This model; or, if a keyword is one of `load`'s, another that is loaded from the same source."""
        given = {name: getattr(settings, name) for name in self._options if keywords.get(name) is not None}
        if not given:
            return self._loaded
        return opening.open_model(self._loaded.source, **self._options | given)


def _checked(**keywords: Any) -> dict[str, Any]:
    """The keywords, held to the types and limits of the flags of the same names."""
    return schema.check(EmbedSettings, keywords, None)
