"""TextCNN: a convolution over the embeddings doubles the sequence."""

import tensorflow as tf

from bert_zoo.architecture import EncoderConfig
from bert_zoo.encoders.variant import Variant
from bert_zoo.layers.dropout import Dropout
from bert_zoo.layers.layout import Layout
from bert_zoo.layers.parts import dense


class TextCNN(Variant):
    """Appends one vector for each token: a linear map of its embedding and the next k - 1.

    The paper's filter has k = 1, so it sees no neighbour. Embeddings past the end count as zero.
    """

    use_bias = False

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__(config)
        self.require(self.window >= 1, "a textcnn_kernel_size of at least 1")
        width = config.hidden_size
        self.convolution = dense(config, self.window * width, width, "convolution", use_bias=self.use_bias)

    @property
    def window(self) -> int:
        return self.config.options["textcnn_kernel_size"]

    def after_embeddings(self, states: tf.Tensor, layout: Layout, drop: Dropout) -> tuple[tf.Tensor, Layout]:
        padded = layout.unpack(states)
        extended = tf.pad(padded, [[0, 0], [0, self.window - 1], [0, 0]])
        windows = [layout.pack(extended[:, shift : shift + layout.length]) for shift in range(self.window)]
        extra = layout.unpack(self.convolution(tf.concat(windows, axis=-1)))
        doubled = Layout(tf.concat([layout.mask, layout.mask], axis=1))
        return doubled.pack(tf.concat([padded, extra], axis=1)), doubled
