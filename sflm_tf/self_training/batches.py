"""A prompt run's batches. Each depends only on the seed and the step, so a run resumes exactly."""

import tensorflow as tf

from bert_zoo.formatting import batching
from bert_zoo.formatting.template import Formatter, Rows
from bert_zoo.inference.runner import Runner
from bert_zoo.inputs.examples import Example
from bert_zoo.models.demonstrations import Demonstrations
from sflm_tf.data import Data
from sflm_tf.prompts import choose as prompt_choice
from sflm_tf.self_training import augment
from sflm_tf.self_training.augment import View
from sflm_tf.settings import TrainSettings

_POOL_SEED_OFFSET = 2**31  # above every --seed, so that the pool's order is never that of some run's labelled rows
_EMBEDDING_BATCH_SIZE = 64


class Batches:
    """Makes batches of up to four views. A view holds padded `token_ids`, `padding_mask`, `in_text` and `slots`.

    - `labelled` holds the labelled rows, with their `labels`.
    - `weak` holds unlabeled rows as they are, with `weights` that are 0 for filler.
    - `strong` holds the same rows changed. If they were changed by masking, it has the masked-LM targets too.
    - `masked` holds the masked-LM targets where `strong` does not.

    Args:
        settings: The run's settings.
        data: The labelled rows and the pool.
        formatter: Fills the template.
        demonstrations: Appends answered examples to each row, if the run has them.
        supervised_steps: How many steps at the start learn from labels alone. Their unlabeled views are filler.
    """

    def __init__(
        self,
        settings: TrainSettings,
        data: Data,
        formatter: Formatter,
        demonstrations: Demonstrations | None,
        supervised_steps: int,
    ) -> None:
        self._settings = settings
        self._formatter = formatter
        self._demonstrations = demonstrations
        self._supervised_steps = supervised_steps
        self._self_training = bool(settings.self_training_weight and data.labels)
        self._rewrite = augment.REWRITES.get(settings.strong_view)
        self._labelled = self._encode_labelled(data)
        self._pool: Rows | None = None
        self._pool_sentences: list[tf.RaggedTensor] = []  # the ids of each text, before the template is filled
        if data.pool:
            pool = [Example(texts) for texts in data.pool]
            self._pool = self._encode(pool, "The pool")
            if self._rewrite:
                self._pool_sentences = formatter.tokenize(batching.text_columns(pool))

    def dataset(self, first_step: int) -> tf.data.Dataset:
        """The endless batches from `first_step` on. The labelled rows and the pool are each cycled on their own."""
        settings = self._settings

        def row_numbers(rows: Rows, batch_size: int, seed: int) -> tf.data.Dataset:
            return batching.row_numbers(len(rows["slots"]), batch_size, seed, True, first_step)

        streams = [tf.data.Dataset.counter(first_step), row_numbers(self._labelled, settings.batch_size, settings.seed)]
        if self._pool:
            streams.append(
                row_numbers(self._pool, settings.mu * settings.batch_size, settings.seed + _POOL_SEED_OFFSET)
            )
        return tf.data.Dataset.zip(*streams).map(self._batch)

    def _batch(
        self, step: tf.Tensor, labelled_numbers: tf.Tensor, pool_numbers: tf.Tensor | None = None
    ) -> dict[str, View]:
        step_seed = tf.stack([tf.constant(self._settings.seed, tf.int64), step])
        # Stopped runs resume on these very streams, so the first of the three stays unused.
        _, labelled_seed, pool_seed = tf.unstack(tf.random.split(step_seed, 3))
        rows = batching.take(self._labelled, labelled_numbers)
        labelled = self._view(rows, self._draw_demonstrations(rows, labelled_seed))
        views = {"labelled": labelled | {"labels": rows["labels"]}}
        if pool_numbers is not None:
            views |= self._unlabeled_views(pool_numbers, step >= self._supervised_steps, pool_seed)
        return views

    def _unlabeled_views(self, numbers: tf.Tensor, is_active: tf.Tensor, seed: tf.Tensor) -> dict[str, View]:
        """The views of the pool's rows `numbers`. Unless the step `is_active`, they carry no weight."""
        assert self._pool is not None
        settings = self._settings
        demonstration_seed, strong_seed, *text_seeds, masked_seed = tf.unstack(tf.random.split(seed, 5))
        weight = tf.cast(is_active, tf.float32)
        # Filler costs time, so it is cut to one row where shapes may vary.
        row_count = tf.where(is_active | settings.static_shapes, tf.size(numbers), 1)
        numbers = numbers[:row_count]
        rows = batching.take(self._pool, numbers)
        demonstrations = self._draw_demonstrations(rows, demonstration_seed)
        weak = self._view(rows, demonstrations)

        views = {}
        if self._self_training:
            views["weak"] = weak | {"weights": tf.fill(tf.shape(numbers), weight)}
            if settings.strong_view == "mask":
                views["strong"] = self._masked(weak, weight, strong_seed)
                if settings.separate_masked_lm or not settings.masked_lm_weight:
                    views["strong"] = _without_targets(views["strong"])
            elif settings.strong_view == "dropout":
                views["strong"] = weak
            else:
                views["strong"] = self._view(self._rewritten(numbers, text_seeds), demonstrations)
        strong_has_targets = "masked_ids" in views.get("strong", {})
        if settings.masked_lm_weight and not strong_has_targets:
            views["masked"] = self._masked(weak, weight, masked_seed)
        return views

    def _masked(self, weak: View, weight: tf.Tensor, seed: tf.Tensor) -> View:
        view = augment.mask(weak, self._formatter.tokenizer, self._settings, seed)
        return view | {"masked_weights": view["masked_weights"] * weight}

    def _rewritten(self, numbers: tf.Tensor, text_seeds: list[tf.Tensor]) -> Rows:
        """The pool's rows `numbers`, with each of their texts cropped, swapped or thinned."""
        assert self._rewrite is not None
        texts = [
            self._rewrite(tf.gather(sentences, numbers), seed)
            for sentences, seed in zip(self._pool_sentences, text_seeds, strict=False)
        ]
        return self._formatter.assemble(texts)

    def _encode_labelled(self, data: Data) -> Rows:
        """The training rows, and after them those that an earlier round of PET has labelled."""
        assert data.train is not None
        examples = [*data.train.examples, *(Example(row.texts) for row in data.pseudo_labelled)]
        labels = [*data.train.targets, *(row.label for row in data.pseudo_labelled)]
        # A row is never its own demonstration, so it carries its number among them, or -1.
        demonstration_numbers = [-1] * len(examples)
        for number, row in enumerate(prompt_choice.demonstrations(data)):
            demonstration_numbers[row] = number
        rows = self._encode(examples, data.train.path)
        return rows | {"labels": tf.constant(labels), "demonstration_index": tf.constant(demonstration_numbers)}

    def _encode(self, examples: list[Example], source: str) -> Rows:
        rows = batching.encode(self._formatter, examples, source)
        if self._demonstrations and self._demonstrations.embedder:
            # The similarity filter's embeddings are computed once, and not at every step.
            embed = Runner(self._demonstrations.embedder)
            rows["vectors"] = tf.constant(embed({"token_ids": rows.pop("embedder_ids")}, _EMBEDDING_BATCH_SIZE))
        return rows

    def _draw_demonstrations(self, rows: Rows, seed: tf.Tensor) -> tf.Tensor | None:
        """The number of one demonstration for each row and class, [rows, classes]."""
        if self._demonstrations is None:
            return None
        candidates = self._demonstrations.candidates(rows)
        uniform = tf.random.stateless_uniform(tf.shape(candidates)[:2], seed)
        return self._demonstrations.choose(candidates, uniform)

    def _view(self, rows: Rows, drawn_demonstrations: tf.Tensor | None) -> View:
        if self._demonstrations:
            rows = self._demonstrations.append(rows, drawn_demonstrations)
        padded = batching.pad(rows)
        return {key: padded[key] for key in ("token_ids", "padding_mask", "slots", "in_text")}


def _without_targets(view: View) -> View:
    return {key: value for key, value in view.items() if not key.startswith("masked_")}
