"""SFLM's training step, which adds up a supervised, a self-training and a masked-LM loss.

In the shapes below, B is the number of labelled rows in a step, U that of unlabeled rows, C that of classes, K that
of the template's masks (its slots), P the most masked-LM targets in a row, and N the hidden size.
"""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from bert_zoo.encoders.backbone import Backbone, Batch
from bert_zoo.formatting.cloze import Prompt
from bert_zoo.formatting.template import Formatter
from bert_zoo.layers import capacity
from bert_zoo.layers.base import TRAINING_STATE, assign_here
from bert_zoo.layers.embeddings import WordVectors
from bert_zoo.layers.packing import Packing
from bert_zoo.models.base import Logs, cross_entropy, loss_weights, real_weights, replica_sum
from bert_zoo.models.pretrainer import masked_targets
from bert_zoo.models.prompt import PromptModel
from bert_zoo.store.stored_model import ModelCard
from bert_zoo.training.optimizer import BertAdam
from sflm_tf import splits
from sflm_tf.settings import RunSettings

# The paper's optimizer is plain Adam, unlike BERT's.
ADAM = functools.partial(BertAdam, decay_rate=0.0, epsilon=1e-8, bias_correction=True)

_ALIGNMENT_ROWS = 64  # alignment looks back over the steps that hold this many labelled rows
_HIGHEST_ADAPTED_THRESHOLD = 0.95


class Gate(keras.layers.Layer):
    """Turns the model's predictions for unlabeled rows into pseudo-labels, and accepts the confident ones.

    Args:
        settings: Gives any fixed threshold, and says how the pseudo-labels are steered towards the prior.
        prior: Each class's share of the pool.

    Attributes:
        prior: As above. It may be changed until the training step is traced.
        queue: The mean prediction of each recent step, newest first, [steps, C]. Unfilled entries are zero.
        accepted: How many pseudo-labels of each class the run has accepted so far, [C].
    """

    def __init__(self, settings: RunSettings, prior: Sequence[float]) -> None:
        super().__init__(name=TRAINING_STATE, dtype="float32")
        self.threshold = settings.threshold
        self._alignment = settings.alignment
        self._balances = settings.alignment and settings.balanced_loss
        self.prior = tuple(prior)
        remembered_steps = math.ceil(_ALIGNMENT_ROWS / settings.batch_size)
        # Every replica computes the same values for these two, from sums over all replicas.
        self.queue = self.add_weight((remembered_steps, len(prior)), "zeros", trainable=False, name="queue")
        self.accepted = self.add_weight((len(prior),), "zeros", trainable=False, name="accepted")
        self.built = True

    def call(self, probabilities: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
        """Makes one step's pseudo-labels.

        Args:
            probabilities: The predictions for the weak view, [U, C].
            weights: 1 for a real row and 0 for filler, [U].

        Returns:
            One-hot labels [U, C]. A row that is not accepted is all zeros.
        """
        if self._alignment:
            probabilities = self._aligned(probabilities, weights)
        confidences = tf.reduce_max(probabilities, axis=1)
        threshold = _adapted_threshold(confidences, weights) if self.threshold is None else self.threshold
        is_confident = confidences >= threshold
        is_accepted = weights * tf.cast(is_confident, tf.float32)
        predictions = tf.one_hot(tf.argmax(probabilities, axis=1), len(self.prior))
        pseudo_labels = predictions * is_accepted[:, None]
        assign_here(self.accepted.value, self.accepted + replica_sum(tf.reduce_sum(pseudo_labels, axis=0)))
        return pseudo_labels

    def balancing_weights(self, pseudo_labels: tf.Tensor) -> tf.Tensor:
        """Weights [U] that give each class its prior's share of one step's accepted `pseudo_labels` [U, C].

        Alignment alone hardly moves a confident prediction, so a class that falls behind would be taught ever less.
        """
        if not self._balances:
            return tf.ones(tf.shape(pseudo_labels)[:1])
        counts = replica_sum(tf.reduce_sum(pseudo_labels, axis=0))
        class_weights = tf.math.divide_no_nan(tf.reduce_sum(counts) * self.prior, counts)
        return tf.reduce_sum(pseudo_labels * class_weights, axis=1)

    def _aligned(self, probabilities: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
        """Distribution alignment: multiplies by the prior, divides by the recent mean prediction, and normalises."""
        class_totals = replica_sum(tf.reduce_sum(probabilities * weights[:, None], axis=0))
        real_rows = tf.reduce_sum(class_totals)
        step_mean = tf.math.divide_no_nan(class_totals, real_rows)
        advanced_queue = tf.concat([step_mean[None], self.queue[:-1]], axis=0)
        queue = tf.where(real_rows > 0, advanced_queue, self.queue)
        assign_here(self.queue.value, queue)
        # The queue's sum serves as its mean, since the result is normalised.
        recent = tf.maximum(tf.reduce_sum(queue, axis=0), 1e-30)
        scaled = probabilities * self.prior / recent
        return tf.math.divide_no_nan(scaled, tf.reduce_sum(scaled, axis=1, keepdims=True))


def _adapted_threshold(confidences: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    """The mean of the real rows' `confidences` [U] over all replicas, within a limit. `weights` [U] is 0 for filler.

    Among many classes a model is seldom very sure, so a fixed threshold would accept nothing.
    """
    total, real_rows = replica_sum([tf.reduce_sum(confidences * weights), tf.reduce_sum(weights)])
    return tf.minimum(tf.math.divide_no_nan(total, real_rows), _HIGHEST_ADAPTED_THRESHOLD)


class _States(NamedTuple):
    """The encoder's last states for one view, at the positions that a loss reads."""

    at_slots: tf.Tensor  # [rows, K, N]
    at_targets: tf.Tensor  # [rows, P, N]; P is 0 in a view with no masked-LM targets


class SFLM(PromptModel):
    """A prompt model that trains on the views of `sflm_tf.self_training.batches.Batches`.

        loss = supervised + self_training_weight * self_training + masked_lm_weight * masked_lm

    A loss whose view the batch lacks is left out. With only the labelled view, this is LM-BFF.

    Args:
        backbone: The encoder.
        prompt: The label words, and any demonstrations.
        formatter: Fills the template.
        settings: The weights of the losses, and the settings of the gate.
        prior: Each label's share of the pool, in class order.
    """

    def __init__(
        self,
        backbone: Backbone,
        prompt: Prompt,
        formatter: Formatter,
        settings: RunSettings,
        prior: Mapping[str, float],
    ) -> None:
        super().__init__(backbone, prompt, formatter)
        self._settings = settings
        self._labels = tuple(prior)
        self.gate = Gate(settings, tuple(prior.values()))

    def add_loss_weights(self, batch: Mapping[str, Any]) -> Mapping[str, Any]:
        """Gives each target its weight in the global batch's loss, and replaces the weak view by pseudo-labels."""
        views = {name: dict(view) for name, view in batch.items() if name != "weak"}
        views["labelled"]["weights"] = loss_weights(batch["labelled"])
        if "weak" in batch:
            weak = batch["weak"]
            pseudo_labels = self._pseudo_labels(weak)
            views["strong"]["pseudo"] = pseudo_labels * loss_weights(weak, weak["weights"])[:, None]
            views["strong"]["balance"] = self.gate.balancing_weights(pseudo_labels)
        for view in views.values():
            if "masked_ids" in view:
                view["masked_weights"] = loss_weights(view, view["masked_weights"])
        return views

    def objective(self, batch: Mapping[str, Any]) -> Logs:
        """The total loss, each of its parts, and the share of the unlabeled rows that the gate accepted."""
        views = {name: batch[name] for name in ("labelled", "strong", "masked") if name in batch}
        words = WordVectors(self.backbone.embeddings.words)
        states = self._encode_together(views, words)

        supervised = self._supervised_loss(views["labelled"], states["labelled"], words)
        loss = supervised
        logs = {"supervised_loss": supervised}

        if "strong" in views:
            self_training = self._self_training_loss(views["strong"], states["strong"], words)
            loss += self._settings.self_training_weight * self_training
            logs["self_training_loss"] = self_training
            logs |= self._accepted_shares(views["strong"]["pseudo"])

        for name, view in views.items():
            if "masked_ids" in view:  # true of one view at most
                masked_lm = self._masked_lm_loss(view, states[name], words)
                loss += self._settings.masked_lm_weight * masked_lm
                logs["masked_lm_loss"] = masked_lm

        return {"loss": loss} | logs

    def _supervised_loss(self, view: Batch, states: _States, words: WordVectors) -> tf.Tensor:
        """The mean of -log p(label) over the labelled rows."""
        logits = self.class_logits(states.at_slots, words)
        if self.prompt.score_range:
            row_losses = _score_divergence(view["labels"], logits, self.prompt.score_range)
        else:
            row_losses = cross_entropy(view["labels"], logits)
        return tf.reduce_sum(row_losses * view["weights"])

    def _self_training_loss(self, view: Batch, states: _States, words: WordVectors) -> tf.Tensor:
        """The balanced sum of -log p(pseudo-label) over the accepted strong views, divided by all U rows."""
        log_probabilities = tf.nn.log_softmax(self.class_logits(states.at_slots, words))
        return -tf.reduce_sum(view["balance"][:, None] * view["pseudo"] * log_probabilities)

    def _masked_lm_loss(self, view: Batch, states: _States, words: WordVectors) -> tf.Tensor:
        """The mean of -log p(original token) over the masked positions of the unlabeled rows."""
        targets = masked_targets(view)
        logits = self.masked_lm(targets.pack(states.at_targets), words.whole)
        token_losses = cross_entropy(targets.pack(view["masked_ids"]), logits)
        return tf.reduce_sum(token_losses * targets.pack(view["masked_weights"]))

    def _pseudo_labels(self, weak: Batch) -> tf.Tensor:
        """One-hot labels [U, C] for the rows that the gate accepts. No gradient flows through them."""
        logits = self.in_micro_batches(lambda rows: self(rows, training=self._settings.teacher_dropout), weak)
        probabilities = tf.stop_gradient(tf.nn.softmax(logits))
        return self.gate(probabilities, real_weights(weak, weak["weights"]))

    def _accepted_shares(self, weighted_pseudo_labels: tf.Tensor) -> Logs:
        logs = {"accepted": tf.reduce_sum(weighted_pseudo_labels)}
        for index, label in enumerate(self._labels):
            logs[f"accepted/{label}"] = tf.reduce_sum(weighted_pseudo_labels[:, index])
        return logs

    def _encode_together(self, views: Mapping[str, Batch], words: WordVectors) -> dict[str, _States]:
        """Runs all views through the encoder in one call, which is faster than a call for each."""
        reads = [_positions_to_read(name, view) for name, view in views.items()]
        inputs = {key: _stacked([view[key] for view in views.values()]) for key in ("token_ids", "padding_mask")}
        positions = _stacked([read.positions for read in reads])
        is_wanted = _stacked([read.wanted for read in reads])
        fixed_row_count = is_wanted.shape[0]  # None unless the step has fixed shapes
        slot_total = None if fixed_row_count is None else fixed_row_count * self._slot_count
        wanted = Packing(is_wanted, capacity.targets(plus=slot_total))
        all_states = self.backbone.states_at(inputs, positions, self.backbone.dropout(True), wanted, words)

        row_counts = tf.stack([tf.shape(read.positions)[0] for read in reads])
        states_of_views = tf.split(all_states, row_counts, num=len(views))
        states = {}
        for name, read, view_states in zip(views, reads, states_of_views, strict=True):
            width = tf.shape(read.positions)[1]  # beyond it lies the padding that stacking added
            states[name] = _States(view_states[:, : self._slot_count], view_states[:, self._slot_count : width])
        return states


class _Read(NamedTuple):
    """Where the encoder's states are read in one view: first at its slots, then at its masked-LM targets."""

    positions: tf.Tensor  # [rows, K + P]
    wanted: tf.Tensor  # [rows, K + P]; false where no loss uses the state, so that it need not be computed


def _positions_to_read(name: str, view: Batch) -> _Read:
    # The view `masked` is only there for the masked-LM loss, so it has no use for its slots.
    slots_wanted = tf.fill(tf.shape(view["slots"]), name != "masked")
    if "masked_ids" not in view:
        return _Read(view["slots"], slots_wanted)
    return _Read(
        positions=tf.concat([view["slots"], view["masked_positions"]], axis=1),
        wanted=tf.concat([slots_wanted, view["masked_weights"] > 0], axis=1),
    )


def _stacked(matrices: Sequence[tf.Tensor]) -> tf.Tensor:
    """The matrices one below the other, each padded on the right to the width of the widest."""
    width = tf.reduce_max([tf.shape(matrix)[1] for matrix in matrices])
    padded = [tf.pad(matrix, [[0, 0], [0, width - tf.shape(matrix)[1]]]) for matrix in matrices]
    return tf.concat(padded, axis=0)


def _score_divergence(scores: tf.Tensor, logits: tf.Tensor, score_range: Sequence[float]) -> tf.Tensor:
    """The supervised loss of a regression task, whose two label words stand for the ends of the range.

    Args:
        scores: The true scores, [B].
        logits: The logits of the low word and the high word, [B, 2].
        score_range: The lowest and the highest score.

    Returns:
        For each row, the KL divergence from the mix of the two words that gives its score, [B].
    """
    low, high = score_range
    high_share = tf.clip_by_value((scores - low) / (high - low), 0, 1)
    target = tf.stack([1 - high_share, high_share], axis=1)
    return tf.reduce_sum(tf.math.xlogy(target, target) - target * tf.nn.log_softmax(logits), axis=1)


def prompt_model(backbone: Backbone, card: ModelCard, formatter: Formatter, settings: RunSettings) -> SFLM:
    """The trainable model of the prompt that `card` holds. It takes the pool's classes to be equally common."""
    assert card.prompt is not None
    backbone.freeze_all_but_top(settings.train_layers)
    class_names = card.labels or splits.HALVES
    return SFLM(backbone, card.prompt, formatter, settings, dict.fromkeys(class_names, 1 / len(class_names)))
