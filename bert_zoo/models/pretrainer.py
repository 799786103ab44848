"""The masked-LM and next-sentence heads, with their losses."""

from typing import NamedTuple

import tensorflow as tf

from bert_zoo.encoders.backbone import Backbone, Batch
from bert_zoo.layers import capacity
from bert_zoo.layers.base import ACTIVATIONS, ConfiguredLayer, dense, norm
from bert_zoo.layers.packing import Packing
from bert_zoo.models.base import HeadedModel, Logs, cross_entropy, loss_weights, real_weights
from bert_zoo.settings.encoder import EncoderConfig

# Google's code adds this to the number of masked tokens before it divides by it.
_MASKED_COUNT_EPSILON = 1e-5


class MaskedWordHead(ConfiguredLayer):
    """The masked-LM head: a dense layer, an activation and a norm, and then a product with the word embeddings.

    The embedding table belongs to the backbone, so the caller hands it in.
    """

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__(config, "masked_lm")
        self.transform = dense(config, config.hidden_size, config.embedding_width, "transform")
        self.norm = norm(config, "norm", config.embedding_width)
        self.bias = self.add_weight((config.vocab_size,), "zeros", name="bias")

    def call(self, states: tf.Tensor, words: tf.Tensor, ids: tf.Tensor | None = None) -> tf.Tensor:
        """Scores each word of the vocabulary, or only some words.

        Args:
            states: [R, N], the encoder's output at the masked positions.
            words: [V, E], the word embedding table, or the rows of it that `ids` names.
            ids: [V], the words to score. By default all are.

        Returns:
            Float32 logits [R, V].
        """
        activation = ACTIVATIONS[self.config.masked_lm_act or self.config.hidden_act]
        states = self.norm(activation(self.transform(states)))
        bias = tf.convert_to_tensor(self.bias)
        if ids is not None:
            bias = tf.gather(bias, ids)
        logits = tf.matmul(states, tf.cast(words, states.dtype), transpose_b=True)
        return tf.cast(tf.nn.bias_add(logits, bias), tf.float32)


class _Targets(NamedTuple):
    """A head's labels and their loss weights, in the order of its logits."""

    labels: tf.Tensor
    weights: tf.Tensor


class Pretrainer(HeadedModel):
    """A backbone with BERT's pre-training heads.

    A batch has the backbone's inputs, `is_random` [B], and `masked_positions`, `masked_ids` and `masked_weights`, each
    [B, P]. A masked position whose weight is 0 is only padding.

    Args:
        backbone: The encoder.
        next_sentence: Whether there is a next-sentence head beside the masked-LM head.
        with_dropout: Whether training drops at the encoder's rates, or not at all.
    """

    def __init__(self, backbone: Backbone, next_sentence: bool = True, with_dropout: bool = True) -> None:
        super().__init__(backbone)
        self._with_dropout = with_dropout
        config = backbone.config
        self.masked_lm = MaskedWordHead(config)
        self.next_sentence = None
        if next_sentence:
            self.next_sentence = dense(config, config.hidden_size, 2, "next_sentence", use_bias=True)

    def call(self, batch: Batch, training: bool = False) -> dict[str, tf.Tensor]:
        """Each head's logits: `masked_lm` [R, V] for the real masked positions in order, and `next_sentence` [B, 2]."""
        masked = masked_targets(batch)
        # Position 0 is read too, for the next-sentence head.
        positions = tf.pad(batch["masked_positions"], [[0, 0], [1, 0]])
        is_wanted = tf.pad(masked.mask, [[0, 0], [1, 0]], constant_values=True)
        wanted = Packing(is_wanted, capacity.targets(plus=positions.shape[0]))
        words = self.backbone.embeddings.word_table()
        states = self.backbone.states_at(batch, positions, self.backbone.dropout(training), wanted, words)
        logits = {"masked_lm": self.masked_lm(masked.pack(states[:, 1:]), words.whole)}
        if self.next_sentence is not None:
            logits["next_sentence"] = self.next_sentence(self.backbone.pool(states[:, 0]))
        return logits

    def add_loss_weights(self, batch: Batch) -> Batch:
        masked_weights = loss_weights(batch, batch["masked_weights"], _MASKED_COUNT_EPSILON)
        return {**batch, "masked_weights": masked_weights, "weights": loss_weights(batch)}

    def objective(self, batch: Batch) -> Logs:
        targets = _targets(batch)
        losses = {}
        for head, logits in self(batch, training=self._with_dropout).items():
            labels, weights = targets[head]
            losses[f"{head}_loss"] = tf.reduce_sum(weights * cross_entropy(labels, logits))
        return {"loss": tf.add_n(list(losses.values())), **losses}

    def test_step(self, batch: Batch) -> Logs:
        """Each head's loss and accuracy as [sum, count], so that batches of any size can be added up."""
        batch = {**batch, "masked_weights": real_weights(batch, batch["masked_weights"])}
        targets = _targets({**batch, "weights": real_weights(batch)})
        logs = {}
        for head, logits in self(batch).items():
            labels, weights = targets[head]
            correct = tf.cast(tf.argmax(logits, -1, tf.int32) == labels, tf.float32)
            count = tf.reduce_sum(weights)
            logs[f"{head}_loss"] = tf.stack([tf.reduce_sum(weights * cross_entropy(labels, logits)), count])
            logs[f"{head}_accuracy"] = tf.stack([tf.reduce_sum(weights * correct), count])
        return logs


def masked_targets(batch: Batch) -> Packing:
    """Which of a batch's masked positions, [B, P], are targets and not padding."""
    return Packing(batch["masked_weights"] > 0, capacity.targets())


def _targets(batch: Batch) -> dict[str, _Targets]:
    masked = masked_targets(batch)
    return {
        "masked_lm": _Targets(masked.pack(batch["masked_ids"]), masked.pack(batch["masked_weights"])),
        "next_sentence": _Targets(batch["is_random"], batch["weights"]),
    }
