"""The only backbone: embeddings, blocks and pooler, shaped by a variant."""

import contextlib
import itertools
import math
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from bert_zoo.encoders import variant
from bert_zoo.errors import UserError
from bert_zoo.layers import capacity
from bert_zoo.layers.base import left_blank, named_layers, named_weights
from bert_zoo.layers.dropout import Dropout
from bert_zoo.layers.embeddings import Embeddings, WordVectors
from bert_zoo.layers.packing import Packing, Queries
from bert_zoo.settings import encoder as encoder_settings
from bert_zoo.settings.encoder import EncoderConfig

Batch = Mapping[str, tf.Tensor]

# Keras's own numbering of names starts again at `clear_session`, while earlier backbones may still be in use.
_UNNAMED_BACKBONES = itertools.count()


class _BlockOutput(NamedTuple):
    """A block's packed output, with the packing that pads it again."""

    states: tf.Tensor
    packing: Packing

    def padded(self) -> tf.Tensor:
        return self.packing.unpack(self.states)


@keras.saving.register_keras_serializable("bert_zoo")
class Backbone(keras.Model):
    """Any of the encoders, as a Keras model with the inputs and outputs of KerasHub's `BertBackbone`.

    It takes a dict of `token_ids`, `padding_mask` and optionally `segment_ids`, each [B, L] and padded on the right.
    It returns a dict of `sequence_output` [B, L, N], which is zero at padding, and `pooled_output` [B, N].

    `bert_zoo.load(...).backbone` is a trained one, and `bert_zoo.build_encoder` makes an untrained one.

    Args:
        config: The encoder's sizes and options.
        name: Its name as a Keras layer. By default, backbones are named `encoder`, `encoder_1` and so on.
        dtype: A Keras dtype policy, such as "mixed_bfloat16". By default it is the global one.
        trainable: Whether its weights are trained.
        will_be_loaded: Whether the caller goes on to set every weight of its embeddings and blocks. They are not drawn.
    """

    # Its part of the tensor names in model folders and checkpoints, whatever its Keras name is.
    stored_name = "encoder"

    def __init__(
        self,
        config: EncoderConfig,
        name: str | None = None,
        dtype: str | keras.DTypePolicy | None = None,
        trainable: bool = True,
        *,
        will_be_loaded: bool = False,
    ) -> None:
        super().__init__(name=name or _default_name(), dtype=dtype)
        self.config = config
        self.seeds = keras.random.SeedGenerator()
        with _global_dtype_policy(self.dtype_policy):
            self.variant = variant.create(config)
            with left_blank(will_be_loaded):
                self.embeddings = Embeddings(config, self.variant.absolute_positions)
                self.blocks = [self.variant.block(index) for index in range(config.num_hidden_layers)]
            self.pooler = self.variant.pooler() if config.use_pooler else None
        self.trainable = trainable
        self.built = True

    def call(self, inputs: Batch, training: bool = False) -> dict[str, tf.Tensor]:
        sequence = self._run(inputs, self.dropout(training))[-1].padded()
        if self.config.classifier_pooling == "mean":
            summary = mean_over_tokens(sequence, inputs["padding_mask"])
        else:
            summary = sequence[:, 0]
        return {"sequence_output": sequence, "pooled_output": self.pool(self._normalized(summary))}

    def layer_outputs(self, inputs: Batch, training: bool = False) -> list[tf.Tensor]:
        """Every block's output, each [B, L, N]. The last is the encoder's output, after any final norm."""
        *earlier, last = self._run(inputs, self.dropout(training))
        length = tf.shape(inputs["padding_mask"])[1]  # a variant may have appended vectors
        return [*(output.padded()[:, :length] for output in earlier), last.padded()]

    def states_at(
        self,
        inputs: Batch,
        positions: tf.Tensor,
        drop: Dropout,
        wanted: Packing | None = None,
        words: WordVectors | None = None,
    ) -> tf.Tensor:
        """The encoder's output at a few positions. The last block is computed only there.

        Args:
            inputs: The backbone's inputs.
            positions: [B, P].
            drop: The pass's dropout, from `dropout`.
            wanted: The packing of those entries of `positions` that are not padding. The others give zeros.
            words: The word table, if the caller goes on to read it whole.

        Returns:
            States [B, P, N].
        """
        return self._run(inputs, drop, positions, wanted, words)[-1].padded()

    def first_token_state(self, inputs: Batch, drop: Dropout) -> tf.Tensor:
        """The encoder's output at each example's first token, [B, N]."""
        first_positions = tf.zeros([tf.shape(inputs["token_ids"])[0], 1], tf.int32)
        return self.states_at(inputs, first_positions, drop)[:, 0]

    def summary_state(self, inputs: Batch, drop: Dropout) -> tf.Tensor:
        """What a classifier gives to `pool`, [B, N]: the first token's state or the mean, as the config says."""
        if self.config.classifier_pooling == "mean":
            summary = mean_over_tokens(self._run(inputs, drop)[-1].padded(), inputs["padding_mask"])
        else:
            summary = self.first_token_state(inputs, drop)
        return self._normalized(summary)

    def _normalized(self, summary: tf.Tensor) -> tf.Tensor:
        """Scales each of [B, N] to length √N, if the config says so. Its values then have the size of a state's."""
        if not self.config.classifier_normalize:
            return summary
        unit_vectors = tf.math.l2_normalize(tf.cast(summary, tf.float32), axis=1)
        return tf.cast(unit_vectors * math.sqrt(self.config.hidden_size), summary.dtype)

    def token_features(self, inputs: Batch, drop: Dropout) -> tf.Tensor:
        """What a span or tagging head reads, [B, L, N], with zeros at padding."""
        states, packing = self._run(inputs, drop)[-1]
        if self.variant.pooler_feeds_token_heads:
            states = self.pool(states)
        return packing.unpack(states)

    def pool(self, states: tf.Tensor) -> tf.Tensor:
        """Applies the pooler to states [..., N], if there is one."""
        return states if self.pooler is None else self.pooler(states)

    def dropout(self, training: bool) -> Dropout:
        """The dropout for one forward pass, which the backbone and its heads share."""
        return Dropout(self.seeds if training else None)

    def freeze_all_but_top(self, trained_blocks: int) -> None:
        """Freezes the embeddings and all but the top `trained_blocks` blocks. With 0 or all, it does nothing."""
        if not 0 < trained_blocks < len(self.blocks):
            return
        for layer in (self.embeddings, *self.blocks[:-trained_blocks]):
            layer.trainable = False
        if self.variant.frozen_with_lower_blocks:
            self.variant.trainable = False

    def check_length(self, length: int, source: str) -> None:
        """Refuses a length for which there are no position embeddings. `source` names the flag or file that set it."""
        limit = self.config.max_position_embeddings
        if self.variant.absolute_positions and length > limit:
            raise UserError(f"{source}: length {length} is past the model's limit of {limit} positions.")

    def _run(
        self,
        inputs: Batch,
        drop: Dropout,
        positions: tf.Tensor | None = None,
        wanted: Packing | None = None,
        words: WordVectors | None = None,
    ) -> list[_BlockOutput]:
        """Each block's output. The last is computed at `positions`, or by default at every token of the input."""
        input_packing = Packing(inputs["padding_mask"], capacity.tokens())
        # Whatever ids lie under the padding are never looked up.
        token_ids = tf.where(input_packing.mask, tf.cast(inputs["token_ids"], tf.int32), 0)
        segment_ids = tf.where(input_packing.mask, tf.cast(inputs.get("segment_ids", 0), tf.int32), 0)
        states = self.embeddings(token_ids, segment_ids, packing=input_packing, drop=drop, words=words)
        states, packing = self.variant.after_embeddings(states, input_packing, drop)

        if positions is None and packing is not input_packing:  # the variant appended vectors, which no one reads
            wanted = input_packing
            positions = tf.broadcast_to(tf.range(input_packing.length), tf.shape(wanted.mask))
        all_tokens = Queries(packing)
        last_queries = all_tokens if positions is None else Queries(packing, positions, wanted)

        if not self.blocks:
            return [_BlockOutput(self.variant.final_norm(last_queries.take(states)), last_queries.packing)]
        outputs = [states]
        for index, block in enumerate(self.blocks):
            queries = last_queries if index == len(self.blocks) - 1 else all_tokens
            residual, attention_input = self.variant.before_block(index, outputs, packing, drop)
            outputs.append(block(residual, attention_input, queries=queries, drop=drop))
        last = _BlockOutput(self.variant.final_norm(outputs[-1]), last_queries.packing)
        return [*(_BlockOutput(states, packing) for states in outputs[1:-1]), last]

    def compute_output_spec(self, inputs: Batch, training: bool = False) -> dict[str, keras.KerasTensor]:
        batch, length = inputs["token_ids"].shape
        width = self.config.hidden_size
        return {
            "sequence_output": keras.KerasTensor((batch, length, width), self.compute_dtype),
            "pooled_output": keras.KerasTensor((batch, width), self.compute_dtype),
        }

    def get_config(self) -> dict[str, Any]:
        """The encoder's config, with its Keras name, its precision, and which of its parts are frozen."""
        parts = named_layers(self) | named_weights(self)
        return self.config.to_dict() | {
            "name": self.name,
            "dtype": keras.dtype_policies.serialize(self.dtype_policy),
            "trainable": self.trainable,
            "frozen": [path for path, part in parts.items() if not part.trainable],
        }

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "Backbone":
        """Builds a backbone from `get_config`'s result. Files from before it had a name or flags get the defaults."""
        values = dict(config)
        name = values.pop("name", cls.stored_name)
        dtype = values.pop("dtype", None)
        trainable = values.pop("trainable", True)
        frozen = values.pop("frozen", None)
        backbone = cls(encoder_settings.parse(values, "Keras config"), name=name, dtype=dtype, trainable=trainable)
        if frozen is not None:
            backbone._freeze_exactly(set(frozen))
        return backbone

    def _freeze_exactly(self, frozen: Collection[str]) -> None:
        # Setting a layer's flag sets those of everything inside it, so parents go first, and weights last.
        for path, part in (named_layers(self) | named_weights(self)).items():
            part.trainable = path not in frozen


def count_parameters(config: EncoderConfig) -> int:
    """The number of weights in a backbone, without its heads. It allocates none of them."""
    with tf.Graph().as_default():
        return sum(math.prod(weight.shape) for weight in Backbone(config, name=Backbone.stored_name).weights)


def _default_name() -> str:
    number = next(_UNNAMED_BACKBONES)
    return f"encoder_{number}" if number else "encoder"


def mean_over_tokens(sequence: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    """States [B, L, N] that are zero at padding to each example's mean, [B, N]. It is summed in float32."""
    lengths = tf.reduce_sum(tf.cast(mask, tf.float32), axis=1, keepdims=True)
    total = tf.reduce_sum(tf.cast(sequence, tf.float32), axis=1)
    return tf.cast(tf.math.divide_no_nan(total, lengths), sequence.dtype)


@contextlib.contextmanager
def _global_dtype_policy(policy: keras.DTypePolicy) -> Iterator[None]:
    """Gives `policy` to every layer that is made in this block, so that no variant has to pass it on."""
    earlier = keras.config.dtype_policy()
    keras.config.set_dtype_policy(policy)
    try:
        yield
    finally:
        keras.config.set_dtype_policy(earlier)
