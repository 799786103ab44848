"""Classification by the masked-LM head's logits for label words. It adds no weights."""

import numpy as np
import tensorflow as tf

from bert_zoo.encoders.backbone import Backbone, Batch
from bert_zoo.formatting import cloze
from bert_zoo.formatting.batching import pad
from bert_zoo.formatting.template import Formatter, Rows, slot_count
from bert_zoo.layers.embeddings import WordVectors
from bert_zoo.models.base import HeadedModel
from bert_zoo.models.demonstrations import Demonstrations
from bert_zoo.models.pretrainer import MaskedWordHead


class PromptModel(HeadedModel):
    """Scores each class by how well its label word fills the template's masks.

    It takes the backbone's inputs and `slots` [B, k], the positions of the template's k masks.

    Args:
        backbone: the encoder.
        prompt: the label words, and any demonstrations.
        formatter: fills the template.
    """

    def __init__(self, backbone: Backbone, prompt: cloze.Prompt, formatter: Formatter) -> None:
        super().__init__(backbone)
        self.prompt = prompt
        self.masked_lm = MaskedWordHead(backbone.config)
        self.demonstrations = Demonstrations(prompt, formatter) if prompt.demonstrations else None
        self._slot_count = slot_count(formatter.template)
        word_scores = cloze.word_scores(prompt.word_ids, self._slot_count)
        # Only the T tokens that label words use are scored, which gives a row k * T scores. `_piece_columns`
        # [classes, pieces] says where among them each piece of each label word is.
        self._tokens, token_numbers = np.unique(word_scores.tokens, return_inverse=True)
        self._piece_columns = word_scores.slots * len(self._tokens) + token_numbers.reshape(word_scores.tokens.shape)
        self._piece_weights = word_scores.weights
        self._needs_log_probabilities = word_scores.normalised

    def call(self, batch: Batch, training: bool = False) -> tf.Tensor:
        """Float32 logits [B, classes]."""
        states = self.backbone.states_at(batch, batch["slots"], self.backbone.dropout(training))
        return self.class_logits(states, self.backbone.embeddings.word_table())

    def class_logits(self, states: tf.Tensor, words: WordVectors) -> tf.Tensor:
        """The slots' states [B, k, N] to logits [B, classes]."""
        flat_states = tf.reshape(states, [-1, self.backbone.config.hidden_size])
        if self._needs_log_probabilities:
            log_probabilities = tf.nn.log_softmax(self.masked_lm(flat_states, words.whole))
            token_scores = tf.gather(log_probabilities, self._tokens, axis=1)
        else:
            token_ids = tf.constant(self._tokens)
            token_scores = self.masked_lm(flat_states, words.rows(token_ids), token_ids)
        row_scores = tf.reshape(token_scores, [-1, self._slot_count * len(self._tokens)])
        piece_scores = tf.gather(row_scores, self._piece_columns, axis=1)  # [B, classes, pieces]
        return tf.reduce_sum(piece_scores * self._piece_weights, axis=2)

    def logits(self, rows: Rows, draws: int | None = None) -> tf.Tensor:
        """Ragged rows to logits [B, classes], averaged over several draws of demonstrations if the prompt has any.

        `draws` may lower the prompt's own number of draws.
        """
        demonstrations = self.demonstrations
        if demonstrations is None:
            return self.infer(pad(rows))
        candidates = demonstrations.candidates(rows)

        def one_draw(uniform: tf.Tensor) -> tf.Tensor:
            chosen = demonstrations.choose(candidates, uniform)
            return self.infer(pad(demonstrations.append(rows, chosen)))

        # All draws at once would take that many times the memory.
        by_draw = tf.map_fn(one_draw, demonstrations.fixed_uniform(rows)[:draws], parallel_iterations=1)
        return tf.reduce_mean(by_draw, axis=0)
