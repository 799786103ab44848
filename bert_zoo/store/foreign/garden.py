"""Reads and writes the TensorFlow Model Garden's BERT checkpoints, with tf-models-official.

Its models are Keras 2, which does not mix with Keras 3, so only arrays pass between the two.
"""

import functools
from pathlib import Path
from types import ModuleType
from typing import Any

import tensorflow as tf
import yaml
from tensorflow.core.protobuf import trackable_object_graph_pb2

from bert_zoo.errors import UserError
from bert_zoo.fileio import faults, files
from bert_zoo.settings import config_files, schema
from bert_zoo.settings import encoder as encoder_settings
from bert_zoo.settings.encoder import EncoderConfig
from bert_zoo.store import size_check, weight_names
from bert_zoo.store.foreign import tf1
from bert_zoo.store.stored_model import ModelCard, StoredModel
from bert_zoo.tokenization import tokenizer_files

OBJECT_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"
PARAMS = "params.yaml"

_ENCODER_TYPES = ("bert", "bert_v2")  # the same weights, in different object graphs
# The Garden's name for each key of our config.
_KEYS = {key: key for key in encoder_settings.GOOGLE_KEYS} | {
    "num_hidden_layers": "num_layers",
    "hidden_act": "hidden_activation",
    "hidden_dropout_prob": "dropout_rate",
    "attention_probs_dropout_prob": "attention_dropout_rate",
}
# Our name for each of its layers outside the blocks, and within one.
_LAYERS = {
    "word_embeddings": "encoder/embeddings/words",
    "position_embedding": "encoder/embeddings/positions",
    "type_embeddings": "encoder/embeddings/segments",
    "embeddings/layer_norm": "encoder/embeddings/norm",
    **dict.fromkeys(("pooler_transform", "pooler_dense"), "encoder/pooler"),
    "transform/dense": "masked_lm/transform",
    "transform/LayerNorm": "masked_lm/norm",
    "output_bias": "masked_lm",
    "next_sentence/logits": "next_sentence",
    "sentence_prediction/logits": "classifier",
    "predictions/transform/logits": "span",
}
_BLOCK = {f"self_attention/{name}": f"attention/{name}" for name in ("query", "key", "value")} | {
    "self_attention/attention_output": "attention_output",
    "self_attention_layer_norm": "attention_norm",
    "intermediate": "expand",
    "output": "contract",
    "output_layer_norm": "output_norm",
}
# Where a checkpoint keeps the layers of a head. A head that has a pooler of its own never trains the encoder's.
_HEADS = {
    "masked_lm/dense": "masked_lm/transform",
    "masked_lm/layer_norm": "masked_lm/norm",
    "masked_lm": "masked_lm",
    "next_sentence.pooler_dense": "encoder/pooler",
    "model/classification_heads/0/out_proj": "next_sentence",
    "model/classifier/dense": "encoder/pooler",
    "model/classifier/out_proj": "classifier",
    "model/span_labeling/layer_with_weights-0": "span",
}


def _library() -> ModuleType:
    """The package `official.nlp`, with the two modules that we use imported."""
    try:
        import official.nlp.configs.encoders
        import official.nlp.modeling
    except ImportError:
        raise UserError(
            "Model Garden checkpoints need tf-models-official. Install the extra `garden`, as in "
            "`pip install '.[garden]'`, into a new environment: it fixes TensorFlow at 2.20."
        ) from None
    return official.nlp


def _build_encoder(encoder: EncoderConfig, encoder_type: str = "bert") -> Any:
    encoders = _library().configs.encoders
    config = encoders.EncoderConfig(type=encoder_type, **{encoder_type: _encoder_params(encoder)})
    network = encoders.build_encoder(config)
    network(network.inputs)  # makes the weights
    return network


def _encoder_params(encoder: EncoderConfig) -> dict[str, Any]:
    return {theirs: getattr(encoder, ours) for ours, theirs in _KEYS.items()}


def _weights_by_our_names(model: Any, encoder: EncoderConfig) -> list[tuple[str, tf.Variable]]:
    """A name may come twice, since a next-sentence head has a pooler of its own."""
    layers = weight_names.keras_layers(_LAYERS, _BLOCK, encoder.num_hidden_layers, "transformer/layer_{}")
    return [(weight_names.for_keras_weight(weight.name, layers), weight) for weight in model.weights]


def check(stored: StoredModel) -> None:
    """Refuses a model that the Garden's BERT does not compute."""
    tf1.check(stored, "garden")


def write(folder: Path, stored: StoredModel) -> None:
    """Writes a model that has passed `check`, with a params.yaml for the Garden's task that suits its head."""
    encoder = tf1.computed_config(stored.card.encoder)
    network = _build_encoder(encoder)
    model, head_params = _add_head(network, stored, encoder)
    arrays = stored.arrays_with_segments()
    for name, weight in _weights_by_our_names(model, encoder):
        if name in arrays:  # a pooler may be absent
            weight.assign(arrays[name].reshape(weight.shape))
    items = getattr(model, "checkpoint_items", {"encoder": network})
    tf.train.Checkpoint(model=model, **items).write(str(folder / tf1.PREFIX))
    files.write_text(folder / "checkpoint", f'model_checkpoint_path: "{tf1.PREFIX}"\n')
    params = {"encoder": {"type": "bert", "bert": _encoder_params(encoder)}, **head_params}
    files.write_text(folder / PARAMS, yaml.safe_dump({"task": {"model": params}}))
    tf1.write_config(folder, encoder)
    tokenizer_files.write(stored.card.tokenizer, folder)


def _add_head(network: Any, stored: StoredModel, encoder: EncoderConfig) -> tuple[Any, dict[str, Any]]:
    """The Garden's model for the stored head, and what its task must be told to build the same."""
    modeling = _library().modeling
    if stored.has("classifier"):
        classes = stored.output_count("classifier")
        return modeling.models.BertClassifier(network, classes), {"num_classes": classes, "use_encoder_pooler": True}
    if stored.has("span"):
        return modeling.models.BertSpanLabeler(network), {}
    if not stored.has("masked_lm"):
        return network, {}
    head_configs = []
    if stored.has("next_sentence"):
        head_configs.append(
            {"inner_dim": encoder.hidden_size, "num_classes": 2, "activation": "tanh", "name": "next_sentence"}
        )
    heads = [modeling.layers.ClassificationHead(**config) for config in head_configs]
    model = modeling.models.BertPretrainerV2(network, classification_heads=heads)
    model(model.inputs)  # makes the weights
    return model, {"cls_heads": head_configs, "mlm_activation": encoder.hidden_act}


def read(prefix: Path, lower_case: bool | None) -> StoredModel:
    """A checkpoint with vocab.txt, and params.yaml or bert_config.json, beside it."""
    variables = tf1.open_tensors(prefix)
    nodes = trackable_object_graph_pb2.TrackableObjectGraph.FromString(variables[OBJECT_GRAPH]()).nodes
    roots = [name for name in ("encoder", "model") if _find_node(nodes, name) is not None]
    if not roots:
        raise UserError(f"{prefix}: a TensorFlow 2 checkpoint, but not of a Model Garden BERT. Name a model folder.")
    encoder = _read_config(prefix)
    card = ModelCard(encoder=encoder, tokenizer=tf1.read_vocabulary(prefix, lower_case))
    size_check.check_vocabulary(encoder, card.tokenizer.size, str(prefix))
    network = _restore_encoder(prefix, roots[0], encoder)
    tensors: dict[str, weight_names.ReadTensor] = {
        name: functools.partial(weight_names.without_head_axis, name, weight.numpy())
        for name, weight in _weights_by_our_names(network, encoder)
    }
    for theirs, ours in _HEADS.items():
        for weight in ("kernel", "bias", "gamma", "beta"):
            node = _find_node(nodes, f"{theirs}/{weight}")
            if node is not None:
                tensors[f"{ours}/{weight}"] = variables[node.attributes[0].checkpoint_key]
    return StoredModel(str(prefix), card, tensors, (tf1.index_file(prefix),), is_foreign=True)


def _find_node(nodes: Any, path: str) -> Any:
    """The node of a checkpoint's object graph that these attribute names lead to from its root, or None."""
    node = nodes[0]
    for name in path.split("/"):
        children = {child.local_name: child.node_id for child in node.children}
        if name not in children:
            return None
        node = nodes[children[name]]
    return node


def _restore_encoder(prefix: Path, root: str, encoder: EncoderConfig) -> Any:
    for encoder_type in _ENCODER_TYPES:
        network = _build_encoder(encoder, encoder_type)
        try:
            status = tf.train.Checkpoint(**{root: network}).read(str(prefix))
            status.expect_partial().assert_existing_objects_matched()
        except (AssertionError, ValueError, tf.errors.OpError) as error:
            if faults.is_passing(error):
                raise
            cause = str(error).partition("\n")[0][:200]
        else:
            return network
    raise UserError(f"{prefix}: it is damaged, or not the BERT encoder that its config describes ({cause}).")


def _read_config(prefix: Path) -> EncoderConfig:
    path = prefix.with_name(PARAMS)
    if not path.is_file():
        return tf1.read_config(tf1.beside(prefix, tf1.CONFIG))
    try:
        encoder_params = config_files.read_yaml(path)["task"]["model"]["encoder"]
        encoder_type = encoder_params.get("type", "bert")
        params = encoder_params.get(encoder_type, {})
        values = {ours: params[theirs] for ours, theirs in _KEYS.items() if theirs in params}
        norm_first = schema.convert(params.get("norm_first", False), bool, f"{path}: norm_first")
    except (KeyError, TypeError, AttributeError):
        raise UserError(f"{path}: expected the encoder's settings under task.model.encoder.") from None
    if encoder_type not in _ENCODER_TYPES or norm_first:
        raise UserError(f"{path}: only the `bert` encoder, with its norms last, can be read; this is `{encoder_type}`.")
    return encoder_settings.parse({"vocab_size": 30522} | values, str(path))
