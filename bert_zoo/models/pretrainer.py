"""The masked-word and next-sentence heads, with their losses."""

import tensorflow as tf

from bert_zoo.architecture import EncoderConfig
from bert_zoo.encoders.backbone import Backbone, Batch
from bert_zoo.layers.layout import Layout
from bert_zoo.layers.parts import ACTIVATIONS, Part, dense, norm
from bert_zoo.models.base import HeadedModel, Logs, cross_entropy, global_mean, replica_sum


class MaskedWordHead(Part):
    """Its output matrix is the word embedding table, which the caller hands in."""

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__(config, "masked_lm")
        self.transform = dense(config, config.hidden_size, config.hidden_size, "transform")
        self.norm = norm(config, "norm")
        self.bias = self.add_weight((config.vocab_size,), "zeros", name="bias")

    def call(self, states: tf.Tensor, words: tf.Tensor, ids: tf.Tensor | None = None) -> tf.Tensor:
        """States [R, N] to float32 logits over the whole vocabulary, [R, V], or over only `ids`."""
        states = self.norm(ACTIVATIONS[self.config.hidden_act](self.transform(states)))
        bias = tf.convert_to_tensor(self.bias)
        if ids is not None:
            words, bias = tf.gather(words, ids), tf.gather(bias, ids)
        logits = tf.matmul(states, tf.cast(words, states.dtype), transpose_b=True)
        return tf.cast(tf.nn.bias_add(logits, bias), tf.float32)


class Pretrainer(HeadedModel):
    """Takes the backbone's inputs, `is_random` [B], and `masked_positions`, `_ids` and `_weights` [B, P]."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__(backbone)
        self.masked_lm = MaskedWordHead(backbone.config)
        self.next_sentence = dense(backbone.config, backbone.config.hidden_size, 2, "next_sentence")

    def call(self, batch: Batch, training: bool = False) -> tuple[tf.Tensor, tf.Tensor]:
        """Word logits [R, V] for the slots that carry weight, in order, and next-sentence logits [B, 2]."""
        slots = Layout(batch["masked_weights"] > 0)
        positions = tf.pad(batch["masked_positions"], [[0, 0], [1, 0]])
        wanted = tf.pad(slots.mask, [[0, 0], [1, 0]], constant_values=True)
        states = self.backbone.read(batch, positions, self.backbone.dropout(training), wanted)
        words = self.masked_lm(slots.pack(states[:, 1:]), self.backbone.embeddings.words)
        return words, self.next_sentence(self.backbone.pooler(states[:, 0]))

    def objective(self, batch: Batch) -> Logs:
        words, sentences = self(batch, training=True)
        ids, weights = _targets(batch)
        # The 1e-5 is Google's.
        masked_lm = tf.reduce_sum(weights * cross_entropy(ids, words)) / (replica_sum(tf.reduce_sum(weights)) + 1e-5)
        next_sentence = global_mean(cross_entropy(batch["is_random"], sentences))
        return {"loss": masked_lm + next_sentence, "masked_lm_loss": masked_lm, "next_sentence_loss": next_sentence}

    def test_step(self, batch: Batch) -> Logs:
        """Each figure as [sum, count], so that batches of any size can be added up."""
        words, sentences = self(batch)
        logs = {}
        for name, logits, labels, weights in (
            ("masked_lm", words, *_targets(batch)),
            ("next_sentence", sentences, batch["is_random"], tf.ones_like(batch["is_random"], tf.float32)),
        ):
            correct = tf.cast(tf.argmax(logits, -1, tf.int32) == labels, tf.float32)
            for figure, values in (("loss", cross_entropy(labels, logits)), ("accuracy", correct)):
                logs[f"{name}_{figure}"] = tf.stack([tf.reduce_sum(weights * values), tf.reduce_sum(weights)])
        return logs


def _targets(batch: Batch) -> tuple[tf.Tensor, tf.Tensor]:
    slots = Layout(batch["masked_weights"] > 0)
    return slots.pack(batch["masked_ids"]), slots.pack(batch["masked_weights"])
