"""RNN-IN: a bidirectional LSTM before every block."""

import tensorflow as tf

from bert_zoo.architecture import EncoderConfig
from bert_zoo.encoders.rnn import RNN, BiLSTM
from bert_zoo.layers.dropout import Dropout
from bert_zoo.layers.layout import Layout


class RNNIn(RNN):
    """The first block is RNN's. Before later ones, the LSTM feeds the attention and not the residual."""

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__(config)
        self.later = [BiLSTM(config, f"lstm_{index}") for index in range(1, config.num_hidden_layers)]

    def before_block(
        self, index: int, outputs: list[tf.Tensor], layout: Layout, drop: Dropout
    ) -> tuple[tf.Tensor, tf.Tensor]:
        states = outputs[-1]
        return states, states + self.later[index - 1](states, layout=layout, drop=drop) if index else states
