"""Dense: each block reads all earlier outputs."""

import tensorflow as tf

from bert_zoo.architecture import EncoderConfig
from bert_zoo.encoders.variant import Variant
from bert_zoo.layers.dropout import Dropout
from bert_zoo.layers.layout import Layout
from bert_zoo.layers.parts import dense


class Dense(Variant):
    """The paper does not say how outputs are merged. We sum them, since only that fits its size claim.

    `dense_mode=concat` is the other form in the author's code: starting from the previous output, it folds
    in the embeddings and then the older outputs, newest first, through one [2N, N] map for each block.
    """

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__(config)
        mode, width = config.options["dense_mode"], config.hidden_size
        self.require(mode in ("sum", "concat"), "a dense_mode of sum or concat")
        merged = range(1, config.num_hidden_layers) if mode == "concat" else ()
        self.merges = [dense(config, 2 * width, width, f"merge_{index}") for index in merged]

    def before_block(
        self, index: int, outputs: list[tf.Tensor], layout: Layout, drop: Dropout
    ) -> tuple[tf.Tensor, tf.Tensor]:
        if self.merges and index:
            states = outputs[-1]
            for earlier in [outputs[0], *reversed(outputs[1:-1])]:
                states = self.merges[index - 1](tf.concat([states, earlier], axis=-1))
        else:
            states = tf.add_n(outputs)
        return states, states
