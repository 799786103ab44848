"""RNN-IN: a bidirectional LSTM before every block."""

import tensorflow as tf

from bert_zoo.encoders.rnn import RNN, BiLSTM
from bert_zoo.encoders.variant import BlockInputs
from bert_zoo.layers.dropout import Dropout
from bert_zoo.layers.packing import Packing
from bert_zoo.settings.encoder import EncoderConfig


class RNNIn(RNN):
    """The first block is as in RNN. Before each later one, an LSTM's output is added for the attention only."""

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__(config)
        self.later = [BiLSTM(config, f"lstm_{index}") for index in range(1, config.num_hidden_layers)]

    def before_block(self, index: int, outputs: list[tf.Tensor], packing: Packing, drop: Dropout) -> BlockInputs:
        states = outputs[-1]
        if index == 0:
            return BlockInputs(states, states)
        recurrent = self.later[index - 1](states, packing=packing, drop=drop)
        return BlockInputs(residual=states, attention_input=states + recurrent)
