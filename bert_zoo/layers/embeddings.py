"""Token, segment and absolute position embeddings."""

import keras
import tensorflow as tf

from bert_zoo.layers.base import ConfiguredLayer, dense, initializer, norm
from bert_zoo.layers.custom_gradients import WithGradient, call_with_gradient
from bert_zoo.layers.dropout import Dropout
from bert_zoo.layers.packing import Packing
from bert_zoo.settings.encoder import EncoderConfig


class WordVectors:
    """The word embedding table, for a pass that first looks up some `rows` and then reads it `whole`.

    A masked-LM head does that. TensorFlow would make a gradient of the table's full size for each use, and sum them.
    Here the rows' gradients are added into the whole table's.

    Args:
        words: The table, [V, E].
    """

    def __init__(self, words: keras.Variable) -> None:
        self.whole = tf.convert_to_tensor(words)

    def rows(self, ids: tf.Tensor) -> tf.Tensor:
        """Ids [T] to their vectors [T, E]."""

        def gradient(grad_whole: tf.Tensor, grad_rows: tf.Tensor) -> tf.Tensor:
            return tf.tensor_scatter_nd_add(grad_whole, ids[:, None], grad_rows)

        def forward(table: tf.Tensor) -> WithGradient:
            return (table, tf.gather(table, ids)), gradient

        self.whole, rows = call_with_gradient(forward, self.whole)
        return rows


class Embeddings(ConfiguredLayer):
    """The normalized sum of a token's word, segment and position vectors.

    If the config's `embedding_size` differs from its hidden size, as in ELECTRA-small, a projection follows.

    Args:
        config: The encoder's sizes and options.
        absolute_positions: Whether there are position vectors.
    """

    def __init__(self, config: EncoderConfig, absolute_positions: bool) -> None:
        super().__init__(config, "embeddings")
        self.words = self._table("words", config.vocab_size)
        self.segments = self._table("segments", config.type_vocab_size) if config.use_token_type else None
        self.positions = self._table("positions", config.max_position_embeddings) if absolute_positions else None
        self.norm = norm(config, "norm", config.embedding_width)
        self.projection = None
        if config.embedding_width != config.hidden_size:
            self.projection = dense(config, config.embedding_width, config.hidden_size, "projection")

    def _table(self, name: str, rows: int) -> keras.Variable:
        # Without autocast, mixed precision converts the rows that are read and not the whole table.
        shape = (rows, self.config.embedding_width)
        return self.add_weight(shape, initializer(self.config), name=name, autocast=False)

    def call(
        self, token_ids: tf.Tensor, segment_ids: tf.Tensor, packing: Packing, drop: Dropout, words: WordVectors | None
    ) -> tf.Tensor:
        """Ids [B, L] to packed states [T, N]. Word vectors are looked up through `words`, if it is given."""
        states = self._word_vectors(packing.pack(token_ids), words)
        if self.segments is not None:
            states += self._segment_vectors(packing.pack(segment_ids))
        if self.positions is not None:
            states += tf.gather(self.positions.value, packing.coordinates[:, 1])
        states = drop(self.norm(states), self.config.hidden_dropout_prob)
        if self.projection is not None:
            states = self.projection(states)
        return states

    def word_table(self) -> WordVectors:
        """The word vectors, for a head that scores words by them."""
        return WordVectors(self.words)

    def _word_vectors(self, ids: tf.Tensor, words: WordVectors | None) -> tf.Tensor:
        if words is not None:
            return words.rows(ids)
        # A variable that has once been gathered from is copied whenever it is read whole, so gather from its value.
        return tf.gather(tf.convert_to_tensor(self.words), ids)

    def _segment_vectors(self, ids: tf.Tensor) -> tf.Tensor:
        assert self.segments is not None
        if self.config.type_vocab_size == 1:  # as in RoBERTa, where one segment serves both texts of a pair
            return self.segments.value
        return tf.gather(self.segments.value, ids)
