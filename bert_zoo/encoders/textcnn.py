"""TextCNN: a convolution over the embeddings doubles the sequence."""

import tensorflow as tf

from bert_zoo.encoders.variant import Variant
from bert_zoo.layers.base import dense
from bert_zoo.layers.dropout import Dropout
from bert_zoo.layers.packing import Packing
from bert_zoo.settings.encoder import EncoderConfig


class TextCNN(Variant):
    """Appends one vector for each token: a linear map of its embedding and the next k - 1.

    The paper's filter has k = 1, so it sees no neighbour. Embeddings past the end count as zero.

    In a warm start, each appended vector begins as a copy of its token's embedding. Attention then gives half of a
    token's weight to the token and half to its copy, which changes no output.
    """

    use_bias = False

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__(config)
        self.require(self.window >= 1, "a textcnn_kernel_size of at least 1")
        width = config.hidden_size
        self.convolution = dense(
            config,
            self.window * width,
            width,
            "convolution",
            use_bias=self.use_bias,
            starts_as_identity=config.is_warm_start,
        )

    @property
    def window(self) -> int:
        """The number of tokens, k, from which each appended vector is made."""
        return self.config.options["textcnn_kernel_size"]

    def after_embeddings(self, states: tf.Tensor, packing: Packing, drop: Dropout) -> tuple[tf.Tensor, Packing]:
        padded = packing.unpack(states)
        extended = tf.pad(padded, [[0, 0], [0, self.window - 1], [0, 0]])
        shifted = [packing.pack(extended[:, shift : shift + packing.length]) for shift in range(self.window)]
        windows = tf.concat(shifted, axis=-1)  # [T, k * N]
        appended = packing.unpack(self.convolution(windows))
        capacity = None if packing.capacity is None else 2 * packing.capacity
        doubled = Packing(tf.concat([packing.mask, packing.mask], axis=1), capacity)
        return doubled.pack(tf.concat([padded, appended], axis=1)), doubled
