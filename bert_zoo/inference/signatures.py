"""The signatures of an export. All of them call one traced copy of the model."""

import abc
import functools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import tensorflow as tf

from bert_zoo.encoders.backbone import Batch
from bert_zoo.inference import confidence, int8, runner, serving_backbone
from bert_zoo.inference.loaded_model import LoadedModel
from bert_zoo.inputs import batching, server_batching
from bert_zoo.kinds.base import Tensors, unpadded
from bert_zoo.text.template import Formatter, Rows

_TEXT_NAMES = ("text", "text_pair")
_SAMPLES = {"text": ["a fine film"], "text_pair": ["I liked it"], "choices": [["yes", "no"]]}
_TOKENIZE_OUTPUTS = (*batching.INPUTS, "embedder_ids", "owner")


class Signature(NamedTuple):
    function: Any  # a concrete function
    request: Tensors  # one that it can answer, for the server's warm-up
    can_be_batched: bool = True  # whether it gives a row for each row that it takes, as the server's batching needs


def of(model: LoadedModel, in_int8: bool = False, threshold: float | None = None) -> "Signatures":
    """The signatures of `model`, rounded to 8 bits or not. Below a `threshold`, a classifier abstains."""
    if threshold is not None:
        confidence.check(model.predictor.kind, threshold=threshold)
    return _TaskSignatures(model, in_int8, threshold) if model.has_task_head else _EmbeddingSignatures(model, in_int8)


class Signatures(abc.ABC):
    """Makes each signature of a model's export.

    Args:
        model: the model to serve.
        in_int8: whether its encoder is rounded to 8 bits.
        formatter: formats the texts of every signature but `embedding`.
        takes_choices: whether those texts come with `choices`.
    """

    def __init__(self, model: LoadedModel, in_int8: bool, formatter: Formatter, takes_choices: bool = False) -> None:
        self.formatter = formatter
        self._loaded = model
        self._backbone = serving_backbone.of(model.backbone, in_int8)
        self._product_choice = int8.ProductChoice() if in_int8 else None
        self._embedder = serving_backbone.copy_with(model.embedder(), backbone=self._backbone)
        self._embed = self._traced_once(lambda rows: {"embedding": self._embedder.vectors(rows)})
        self._text_names = list(_TEXT_NAMES[: formatter.texts])
        if takes_choices:
            self._text_names.append("choices")

    def make(self, name: str) -> Signature:
        """Traces one of the signatures that `--signatures` can name."""
        texts = _sample_request(self._text_names)
        match name:
            case "text":
                return _signature(self._from_request, texts)
            case "examples":
                return _signature(self._from_examples, {"examples": _as_examples(texts)})
            case "tokenize":
                signature = _signature(self._tokenize, texts)
                return signature._replace(can_be_batched="owner" not in signature.function.structured_outputs)
            case "token_ids":
                ids = {key: value for key, value in self._tokenize(texts).items() if key != "owner"}
                return _signature(lambda inputs: self._from_ids(self._checked_ids(inputs)), ids)
            case "embedding":
                return _signature(self._embedding, {"text": texts["text"]})
        raise ValueError(f"Unknown signature: {name}")

    def text_variants(self) -> dict[str, Signature]:
        """The signatures that go with `text` for a model that may take either single texts or pairs."""
        return {}

    @abc.abstractmethod
    def answer(self, rows: Rows) -> Tensors:
        """The model's answer to the formatter's rows."""

    @abc.abstractmethod
    def _from_ids(self, inputs: Tensors) -> Tensors:
        """The model's answer to what `tokenize` gave."""

    @abc.abstractmethod
    def _model_inputs(self, rows: Rows) -> Batch:
        """The formatter's rows as the padded batch that the backbone sees."""

    def _run_model(self, compute: Callable[[Any], Tensors], inputs: Any) -> Tensors:
        """`compute(inputs)`, for a function that calls the backbone. In int8, it takes the server's fastest way."""
        return self._product_choice.run(compute, inputs) if self._product_choice else compute(inputs)

    def _traced_once(self, compute: Callable[[Rows], Tensors]) -> Callable[[Rows], Tensors]:
        """`compute` as one function in the graph, which every signature that calls it shares."""
        function = tf.function(lambda rows: self._run_model(compute, rows), autograph=False)

        def call(rows: Rows) -> Tensors:
            # Only rows that come from text say whether they were cut, and a difference would mean a second trace.
            rows = {key: value for key, value in rows.items() if key != "truncated"}
            return function.get_concrete_function(runner.specs(rows))(rows)

        return call

    def _format(self, inputs: Tensors) -> Rows:
        return self.formatter([inputs[name] for name in self._text_names])

    def _from_request(self, inputs: Tensors) -> Tensors:
        if "choices" in inputs:
            inputs = {**inputs, "choices": server_batching.without_padded_choices(inputs["choices"])}
        return self._from_texts(inputs)

    def _checked_ids(self, inputs: Tensors) -> Tensors:
        """A request of ids without the server's padding. It fails if the model has no embedding for one of them.

        A CPU would fail by itself, but a GPU looks up zeros.
        """
        config = self._loaded.card.encoder
        is_added = server_batching.is_padding(inputs["token_ids"], self.formatter.tokenizer)
        is_token = (inputs["padding_mask"] != 0) & ~is_added
        checks = [_in_range("token_ids", inputs["token_ids"][is_token], config.vocab_size)]
        if config.use_token_type and config.type_vocab_size > 1:
            checks.append(_in_range("segment_ids", inputs["segment_ids"][is_token], config.type_vocab_size))
        if self._loaded.backbone.variant.absolute_positions:
            positions = tf.cumsum(tf.cast(is_token, tf.int32), axis=1)[is_token] - 1
            if self.formatter.window:
                positions %= self.formatter.window
            checks.append(_in_range("the positions of the tokens", positions, config.max_position_embeddings))
        with tf.control_dependencies(checks):
            return {**inputs, "padding_mask": tf.cast(is_token, tf.int32)}

    def _from_texts(self, inputs: Tensors) -> Tensors:
        return self.answer(self._format(inputs))

    def _from_examples(self, inputs: Tensors) -> Tensors:
        features = dict.fromkeys(self._text_names, tf.io.FixedLenFeature([], tf.string))
        if "choices" in features:
            features["choices"] = tf.io.FixedLenSequenceFeature([], tf.string, allow_missing=True)
        return self._from_texts(tf.io.parse_example(inputs["examples"], features))

    def _tokenize(self, inputs: Tensors) -> Tensors:
        batch = self._model_inputs(self._format(inputs))
        return {name: tf.cast(batch[name], tf.int32) for name in _TOKENIZE_OUTPUTS if name in batch}

    def _embedding(self, inputs: Tensors) -> Tensors:
        return self._embed(self._embedder.formatter(1)([inputs["text"]]))


class _TaskSignatures(Signatures):
    """For a model with a task head, whose kind decides what the answer is."""

    def __init__(self, model: LoadedModel, in_int8: bool, threshold: float | None) -> None:
        self._kind = model.predictor.kind
        self._threshold = threshold
        super().__init__(model, in_int8, model.predictor.formatter, self._kind.takes_choices)
        self._model = serving_backbone.copy_with(model.predictor.model, backbone=self._backbone)
        self._traced_outputs = self._traced_once(self._served_outputs)

    def _served_outputs(self, rows: Rows) -> Tensors:
        outputs = self._kind.outputs(self._model, rows)
        served = {name: outputs[name] for name in self._kind.served_outputs}
        return served if self._threshold is None else {**served, **confidence.served(outputs, self._threshold)}

    def text_variants(self) -> dict[str, Signature]:
        if not self._loaded.card.takes_any_text_count:
            return {}
        return {"single": self._text_variant(1), "pair": self._text_variant(2)}

    def _text_variant(self, text_count: int) -> Signature:
        formatter, names = self._loaded.predictor_for(text_count, None).formatter, _TEXT_NAMES[:text_count]

        def from_texts(inputs: Tensors) -> Tensors:
            return self.answer(formatter([inputs[name] for name in names]))

        return _signature(from_texts, _sample_request(names))

    def answer(self, rows: Rows) -> Tensors:
        return self._traced_outputs(rows)

    def _from_ids(self, inputs: Tensors) -> Tensors:
        return self._kind.outputs_from_ids(functools.partial(self._run_model, self._model), inputs, self.answer)

    def _model_inputs(self, rows: Rows) -> Batch:
        return self._kind.model_inputs(self.formatter, rows)


class _EmbeddingSignatures(Signatures):
    """For a model with no task head, whose answer is its embedding."""

    def __init__(self, model: LoadedModel, in_int8: bool) -> None:
        super().__init__(model, in_int8, model.embedder().formatter(1))

    def answer(self, rows: Rows) -> Tensors:
        return self._embed(rows)

    def _from_ids(self, inputs: Tensors) -> Tensors:
        return self._embed(unpadded(inputs))

    def _model_inputs(self, rows: Rows) -> Batch:
        return batching.pad(rows)


def _in_range(name: str, values: tf.Tensor, count: int) -> tf.Operation:
    """An op that fails unless all `values` are from 0 to `count` - 1."""
    are_in_range = tf.reduce_all((values >= 0) & (values < count))
    return tf.debugging.Assert(are_in_range, [f"{name} must be from 0 to {count - 1}."])


def _sample_request(names: Iterable[str]) -> Tensors:
    return {name: tf.constant(_SAMPLES[name]) for name in names}


def _signature(compute: Callable[[Tensors], Tensors], request: Tensors) -> Signature:
    """Traces `compute` for requests like this one, with any number of rows."""

    def sample() -> Tensors:
        return {name: tf.constant(value.numpy()) for name, value in request.items()}

    def serve(**inputs: tf.Tensor) -> Tensors:
        # The encoder cannot run on no rows at all, so then the sample is answered and its answer dropped.
        first_input = next(iter(inputs.values()))
        is_empty = tf.shape(first_input)[0] == 0
        outputs = compute(tf.cond(is_empty, sample, lambda: inputs))
        return {name: value[: tf.where(is_empty, 0, tf.shape(value)[0])] for name, value in outputs.items()}

    specs = {name: tf.TensorSpec([None] * value.shape.rank, value.dtype, name) for name, value in request.items()}
    return Signature(tf.function(serve, autograph=False).get_concrete_function(**specs), request)


def _as_examples(texts: Tensors) -> tf.Tensor:
    """A request of one row as a serialized `tf.train.Example`."""
    example = tf.train.Example()
    for name, values in texts.items():
        example.features.feature[name].bytes_list.value.extend(values.numpy().flat)
    return tf.constant([example.SerializeToString(deterministic=True)])
