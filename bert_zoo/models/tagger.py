"""Gives each token a tag, and turns the tags into entities."""

from collections.abc import Sequence

import tensorflow as tf

from bert_zoo.encoders.backbone import Backbone, Batch
from bert_zoo.formatting import tagging, tags
from bert_zoo.formatting.batching import in_chunks, pad
from bert_zoo.formatting.template import Rows
from bert_zoo.layers.base import dense
from bert_zoo.models.base import HeadedModel, Logs, cross_entropy, loss_weights

NO_TAG = -1


class Tagger(HeadedModel):
    """One dense layer on every token's state, as in the `ForTokenClassification` models of `transformers`.

    A training batch has the backbone's inputs and `token_tags` [B, L]. A token with `NO_TAG`, such as a special
    token or a later piece of a word, takes no part in the loss, and nor does padding.

    Args:
        backbone: The encoder.
        classes: The number of tags.
        formatter: Cuts texts into windows. Only `token_logits` needs it.
    """

    def __init__(self, backbone: Backbone, classes: int, formatter: tagging.TaggingFormatter | None = None) -> None:
        super().__init__(backbone)
        self._formatter = formatter
        self.head = dense(backbone.config, backbone.config.hidden_size, classes, "tagging", use_bias=True)

    def call(self, batch: Batch, training: bool = False) -> tf.Tensor:
        """A padded batch to float32 logits [B, L, classes]. Those at padding mean nothing."""
        drop = self.backbone.dropout(training)
        features = drop(self.backbone.token_features(batch, drop), self.backbone.config.classifier_dropout_prob)
        return tf.cast(self.head(features), tf.float32)

    def token_logits(self, rows: Rows) -> tf.Tensor:
        """The formatter's rows to the logits [T, classes] of all their tokens, one text after another."""
        assert self._formatter is not None
        windows = self._formatter.windows(rows)
        return tf.gather_nd(in_chunks(self.infer, pad(windows)), windows["places"])

    def add_loss_weights(self, batch: Batch) -> Batch:
        labelled = (batch["token_tags"] >= 0) & tf.cast(batch["padding_mask"], tf.bool)
        return {**batch, "token_weights": loss_weights(batch, tf.cast(labelled, tf.float32))}

    def objective(self, batch: Batch) -> Logs:
        losses = cross_entropy(tf.maximum(batch["token_tags"], 0), self(batch, training=True))
        return {"loss": tf.reduce_sum(losses * batch["token_weights"])}


def entities(
    rows: Rows, logits: tf.Tensor, tag_names: Sequence[str], strict: bool = False, prefixes: str = ""
) -> dict[str, tf.Tensor]:
    """The entities that the tags of each word's first token spell. It is `tags.entities_of`, in the graph.

    Args:
        rows: B texts, from a `TaggingFormatter`.
        logits: [T, classes], from `Tagger.token_logits`.
        tag_names: The tag of each class.
        strict: Whether to leave out an entity whose first tag does not open one, such as an I- after an O.
        prefixes: As for `tagging.words`.

    Returns:
        `entity_count` [B]; and `entity_start`, `entity_end`, `entity_text`, `entity_label` and `entity_score`, each
        ragged, [B, (entities)]. Offsets count characters. A score is the mean probability of the tags.
    """
    words = tagging.words(rows, prefixes)
    probabilities = tf.nn.softmax(tf.gather(logits, words.first_token))
    classes = tf.argmax(probabilities, axis=1)
    label, opens, closes = (tf.gather(column, classes) for column in zip(*map(tags.parse, tag_names), strict=True))

    is_like_previous = (label[1:] == label[:-1]) & (words.owner[1:] == words.owner[:-1])
    goes_on = tf.concat([[False], is_like_previous & ~opens[1:] & ~closes[:-1]], 0)[: tf.size(classes)]
    inside = tf.where(label != "")[:, 0]
    begins = ~tf.gather(goes_on, inside)
    entity_number = tf.cumsum(tf.cast(begins, tf.int32)) - 1  # of each word that is inside one
    first_word = tf.boolean_mask(inside, begins)
    count = tf.size(first_word)

    texts, owner, start = rows["text"], tf.gather(words.owner, first_word), tf.gather(words.start, first_word)
    end = tf.math.unsorted_segment_max(tf.gather(words.end, inside), entity_number, count)
    word_scores = tf.gather(tf.reduce_max(probabilities, axis=1), inside)
    fields = {
        "entity_start": tagging.in_characters(texts, owner, start),
        "entity_end": tagging.in_characters(texts, owner, end),
        "entity_text": tagging.stretches(texts, owner, start, end),
        "entity_label": tf.gather(label, first_word),
        "entity_score": tf.math.unsorted_segment_mean(word_scores, entity_number, count),
    }
    if strict:
        is_opened = tf.gather(opens, first_word)
        owner = tf.boolean_mask(owner, is_opened)
        fields = {name: tf.boolean_mask(values, is_opened) for name, values in fields.items()}
    by_text = tf.RaggedTensor.from_value_rowids(owner, owner, tf.size(texts, tf.int64), validate=False)
    ragged = {name: by_text.with_values(values) for name, values in fields.items()}
    return {"entity_count": tf.cast(by_text.row_lengths(), tf.int32), **ragged}
