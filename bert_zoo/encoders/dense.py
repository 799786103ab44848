"""Dense: each block reads all earlier outputs."""

import tensorflow as tf

from bert_zoo.encoders.variant import BlockInputs, Variant
from bert_zoo.layers.base import dense
from bert_zoo.layers.dropout import Dropout
from bert_zoo.layers.packing import Packing
from bert_zoo.settings.encoder import EncoderConfig


class Dense(Variant):
    """A block's input is the sum of the embeddings and all earlier blocks' outputs.

    The paper does not say how outputs are merged. Only a sum fits its claim about the model's size.

    `dense_mode=concat` is the other form in the author's code. Starting from the previous output, it folds in the
    embeddings and then the older outputs, newest first, through one [2N, N] map for each block. In a warm
    start, each map begins by passing on the previous output alone.
    """

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__(config)
        self.mode = config.options["dense_mode"]
        self.require(self.mode in ("sum", "concat"), "a dense_mode of sum or concat")
        width = config.hidden_size
        merging_blocks = range(1, config.num_hidden_layers) if self.mode == "concat" else ()
        self.merges = [
            dense(config, 2 * width, width, f"merge_{index}", starts_as_identity=config.is_warm_start)
            for index in merging_blocks
        ]
        if self.mode == "sum" and config.num_hidden_layers > 1:
            self.warn_of_lossy_start("it sums the earlier outputs", "With --set=dense_mode=concat, it does.")

    def before_block(self, index: int, outputs: list[tf.Tensor], packing: Packing, drop: Dropout) -> BlockInputs:
        if self.mode == "sum" or index == 0:
            states = tf.add_n(outputs)
        else:
            embeddings, *older, states = outputs
            for earlier in [embeddings, *reversed(older)]:
                states = self.merges[index - 1](tf.concat([states, earlier], axis=-1))
        return BlockInputs(states, states)
