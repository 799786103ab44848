"""The signatures of an export. All of them call one traced copy of the model."""

import abc
import functools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import tensorflow as tf

from bert_zoo.encoders.backbone import Batch
from bert_zoo.formatting import batching
from bert_zoo.formatting.template import Formatter, Rows
from bert_zoo.inference import confidence, runner
from bert_zoo.inference.loaded_model import LoadedModel
from bert_zoo.kinds.base import Tensors, unpadded
from bert_zoo.serving import bad_rows, onednn, serving_backbone
from bert_zoo.store.prompts import SearchPrompts
from bert_zoo.tables.column_names import TEXT_NAMES

_SAMPLES = {"text": ["a fine film"], "text_pair": ["I liked it"], "choices": [["yes", "no"]]}
_SAMPLES |= {"query": ["a fine film"], "passages": [["I liked it", "It was long"]]}
_TOKENIZE_OUTPUTS = (*batching.INPUTS, "embedder_ids", "owner")
_UNEVEN_INPUTS = "All inputs must have the same number of rows."


class Signature(NamedTuple):
    function: Any  # a concrete function
    request: Tensors  # one that it can answer, for the server's warm-up
    can_be_batched: bool = True  # whether it gives a row for each row that it takes, as the server's batching needs
    with_defaults: Any = None  # if an input may be left out, the `tf.function`, as only that is saved with its defaults

    @property
    def can_be_padded(self) -> bool:
        """Whether it can tell the padding that the server's batching adds from what the client sent."""
        return "choices" not in self.request or self.request["choices"].shape.rank == 1


def of(
    model: LoadedModel,
    in_int8: bool = False,
    threshold: float | None = None,
    prefix: str | None = None,
    search_prompts: SearchPrompts | None = None,
    top_k: int | None = None,
) -> "Signatures":
    """The signatures of `model`, rounded to 8 bits or not.

    Below a `threshold`, a classifier abstains, and with `top_k` it gives only so many probabilities.
    `prefix` and `search_prompts` are as for `_EmbeddingSignatures`.
    """
    if threshold is not None or top_k is not None:
        confidence.check(model.predictor.kind, threshold=threshold, top_k=top_k)
    if model.has_task_head:
        return _TaskSignatures(model, in_int8, threshold, top_k)
    return _EmbeddingSignatures(model, in_int8, prefix, search_prompts)


class Signatures(abc.ABC):
    """Makes each signature of a model's export.

    Args:
        model: the model to serve.
        in_int8: whether its encoder is rounded to 8 bits.
        formatter: formats the texts of every signature but `embedding`.
        takes_choices: whether those texts come with `choices`.
        optional: those of the texts that a request may leave out, which is the same as an empty one.
    """

    def __init__(
        self,
        model: LoadedModel,
        in_int8: bool,
        formatter: Formatter,
        takes_choices: bool = False,
        optional: tuple[str, ...] = (),
    ) -> None:
        self.formatter = formatter
        self.optional = optional
        self._loaded = model
        self._backbone = serving_backbone.of(model.backbone, in_int8)
        self._onednn = onednn.Detector() if in_int8 else None
        self._embedder = serving_backbone.copy_with(model.embedder(), backbone=self._backbone)
        self._embed = self._traced_once(lambda rows: {"embedding": self._embedder.vectors(rows)})
        self._text_names = list(TEXT_NAMES[: formatter.texts])
        if takes_choices:
            self._text_names.append("choices")

    def make(self, name: str) -> Signature:
        """Traces one of the signatures that `--signatures` can name."""
        texts = self._sample_texts()
        match name:
            case "text":
                return _signature(self._from_request, texts, self.optional)
            case "examples":
                return _signature(self._from_examples, {"examples": _as_examples(texts)})
            case "tokenize":
                signature = _signature(self._tokenize, texts, self.optional)
                return signature._replace(can_be_batched="owner" not in signature.function.structured_outputs)
            case "token_ids":
                ids = {key: value for key, value in self._tokenize(texts).items() if key != "owner"}
                return _signature(functools.partial(self._from_request_of_ids, sample=ids), ids)
            case "embedding":
                return _signature(self._embedding, {"text": texts["text"]})
        raise ValueError(f"Unknown signature: {name}")

    def text_variants(self) -> dict[str, Signature]:
        """The signatures that go with `text`, as other ways to send the same texts."""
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
        return self._onednn.run(compute, inputs) if self._onednn else compute(inputs)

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

    def _sample_texts(self) -> Tensors:
        with tf.init_scope():
            return _sample_request(self._text_names) | dict.fromkeys(self.optional, tf.constant([""]))

    def _from_texts(self, request: bad_rows.Checked) -> Tensors:
        return bad_rows.answer_others(lambda inputs: self.answer(self._format(inputs)), request, self._sample_texts())

    def _from_request(self, inputs: Tensors) -> Tensors:
        return self._from_texts(bad_rows.in_texts(inputs))

    def _from_examples(self, inputs: Tensors) -> Tensors:
        return self._from_texts(bad_rows.in_examples(inputs["examples"], self._text_names, self.optional))

    def _from_request_of_ids(self, inputs: Tensors, sample: Tensors) -> Tensors:
        return bad_rows.answer_others(self._from_ids, bad_rows.in_ids(inputs, self._loaded, self.formatter), sample)

    def _tokenize(self, inputs: Tensors) -> Tensors:
        batch = self._model_inputs(self._format(inputs))
        return {name: tf.cast(batch[name], tf.int32) for name in _TOKENIZE_OUTPUTS if name in batch}

    def _embedding(self, inputs: Tensors) -> Tensors:
        return self._embed(self._embedder.formatter(1)([inputs["text"]]))


class _TaskSignatures(Signatures):
    """For a model with a task head, whose kind decides what the answer is."""

    def __init__(self, model: LoadedModel, in_int8: bool, threshold: float | None, top_k: int | None) -> None:
        self._kind = model.predictor.kind
        self._threshold, self._top_k = threshold, top_k
        formatter = model.predictor.formatter
        optional: tuple[str, ...] = ()
        if model.card.takes_any_text_count and formatter.texts == 1:
            # The server drops a `text_pair` that the signature lacks. A pair with no second text is a single text.
            formatter, optional = model.predictor_for(2, None).formatter, ("text_pair",)
        super().__init__(model, in_int8, formatter, self._kind.takes_choices, optional)
        self._model = serving_backbone.copy_with(model.predictor.model, backbone=self._backbone)
        self._traced_outputs = self._traced_once(self._served_outputs)

    def _served_outputs(self, rows: Rows) -> Tensors:
        outputs = self._kind.outputs(self._model, rows)
        served = {name: outputs[name] for name in self._kind.served_outputs}
        if self._threshold is not None:
            served |= confidence.served_confidence(outputs, self._threshold)
        if self._top_k is not None:
            del served["probabilities"]
            served |= confidence.served_likeliest(outputs, self._top_k, self._loaded.card.labels)
        return served

    def text_variants(self) -> dict[str, Signature]:
        if self._kind.takes_choices:
            return {"choice_lines": self._choice_lines()}
        variants: dict[str, Signature] = {}
        if self._loaded.card.takes_any_text_count:
            variants |= {"single": self._text_variant(1), "pair": self._text_variant(2)}
        if self._kind.served_outputs == ("score",) and self.formatter.texts == 2:
            variants["rerank"] = _signature(self._rerank, _sample_request(["query", "passages"]))
        return variants

    def _rerank(self, inputs: Tensors) -> Tensors:
        """Scores each `query` [B] with each of its `passages` [B, K], and gives `score` [B, K].

        No score depends on another, so the passages with which the server pads a row only add scores at its end.
        """
        count = tf.shape(inputs["passages"])[1]
        passages = tf.pad(inputs["passages"], [[0, 0], [0, tf.maximum(1 - count, 0)]], constant_values="")
        queries = tf.repeat(inputs["query"], tf.shape(passages)[1])
        scores = self.answer(self.formatter([queries, tf.reshape(passages, [-1])]))["score"]
        return {"score": tf.reshape(scores, tf.shape(passages))[:, :count]}

    def _choice_lines(self) -> Signature:
        """Takes a row's choices as the lines of one string, so that the server has nothing to pad."""

        def from_lines(inputs: Tensors) -> Tensors:
            lines = tf.strings.split(tf.strings.regex_replace(inputs["choices"], r"\r\n", "\n"), "\n")
            return self._from_request({**inputs, "choices": lines.to_tensor("")})

        texts = self._sample_texts()
        lines = tf.strings.reduce_join(texts["choices"], axis=1, separator="\n")
        return _signature(from_lines, {**texts, "choices": lines})

    def _text_variant(self, text_count: int) -> Signature:
        formatter, names = self._loaded.predictor_for(text_count, None).formatter, TEXT_NAMES[:text_count]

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
    """For a model with no task head, whose answer is its embedding.

    Args:
        prefix: What goes before each text, in place of the model's default prompt.
        search_prompts: What goes before the texts of the signatures `query` and `passage`. With None there are none.
    """

    def __init__(
        self, model: LoadedModel, in_int8: bool, prefix: str | None, search_prompts: SearchPrompts | None
    ) -> None:
        super().__init__(model, in_int8, model.embedder().formatter(1, prefix))
        self._search_prompts = search_prompts._asdict() if search_prompts else {}

    def text_variants(self) -> dict[str, Signature]:
        return {side: self._prompted(prefix) for side, prefix in self._search_prompts.items()}

    def _prompted(self, prefix: str) -> Signature:
        formatter = self._embedder.formatter(1, prefix)
        return _signature(lambda inputs: self._embed(formatter([inputs["text"]])), self._sample_texts())

    def _embedding(self, inputs: Tensors) -> Tensors:
        return self._embed(self._format(inputs))

    def answer(self, rows: Rows) -> Tensors:
        return self._embed(rows)

    def _from_ids(self, inputs: Tensors) -> Tensors:
        return self._embed(unpadded(inputs))

    def _model_inputs(self, rows: Rows) -> Batch:
        return batching.pad(rows)


def _sample_request(names: Iterable[str]) -> dict[str, tf.Tensor]:
    return {name: tf.constant(_SAMPLES[name]) for name in names}


def _signature(compute: Callable[[Tensors], Tensors], request: Tensors, optional: tuple[str, ...] = ()) -> Signature:
    """Traces `compute` for requests like this one, with any number of rows. `optional` may name `text_pair`."""

    def serve(**inputs: tf.Tensor) -> Tensors:
        row_counts = tf.stack([tf.shape(value)[0] for value in inputs.values()])
        # This fails no other request, as the server makes the same check before it puts a request in a batch.
        is_table = tf.debugging.Assert(tf.reduce_all(row_counts == row_counts[0]), [_UNEVEN_INPUTS])
        with tf.control_dependencies([is_table]):
            is_empty = row_counts[0] == 0
        # The encoder cannot run on no rows at all, so then the sample is answered and its answer dropped.
        outputs = compute(tf.cond(is_empty, lambda: bad_rows.constants(request), lambda: inputs))
        return {name: value[: tf.where(is_empty, 0, tf.shape(value)[0])] for name, value in outputs.items()}

    no_text = tf.constant([""])

    def serve_with_default(text: tf.Tensor, text_pair: tf.Tensor = no_text) -> Tensors:
        is_default = (tf.size(text_pair) == 1) & tf.reduce_all(text_pair == "")
        return serve(text=text, text_pair=tf.cond(is_default, lambda: tf.zeros_like(text), lambda: text_pair))

    specs = {name: tf.TensorSpec([None] * value.shape.rank, value.dtype, name) for name, value in request.items()}
    if not optional:
        return Signature(tf.function(serve, autograph=False).get_concrete_function(**specs), request)
    function = tf.function(serve_with_default, input_signature=list(specs.values()), autograph=False)
    return Signature(function.get_concrete_function(), request, with_defaults=function)


def _as_examples(texts: Tensors) -> tf.Tensor:
    """A request of one row as a serialized `tf.train.Example`."""
    example = tf.train.Example()
    for name, values in texts.items():
        example.features.feature[name].bytes_list.value.extend(values.numpy().flat)
    return tf.constant([example.SerializeToString(deterministic=True)])
