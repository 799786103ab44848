"""Tables that give another library's name and layout for each of our tensors, and renaming by such a table."""

import functools
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

ReadTensor = Callable[[], np.ndarray]


class Foreign(NamedTuple):
    """Where another library keeps one of our tensors.

    Attributes:
        name: Its name there.
        transposed: Whether it is stored as [outputs, inputs]. Our kernels are [inputs, outputs].
        unit_axis: An axis of length 1 that it has there and not here, as a convolution's weights do.
        part: Which slice of the first axis it is, if several of our tensors are stacked in one of theirs.
        parts: How many are stacked.
    """

    name: str
    transposed: bool = False
    unit_axis: int | None = None
    part: int = 0
    parts: int = 1


# From our name for a tensor to its place in another library.
WeightTable = dict[str, Foreign]


def linear(ours: str, theirs: str, bias: bool = True) -> WeightTable:
    """The entries for one of our dense layers that is a `torch.nn.Linear` there."""
    table = {f"{ours}/kernel": Foreign(f"{theirs}.weight", transposed=True)}
    if bias:
        table[f"{ours}/bias"] = Foreign(f"{theirs}.bias")
    return table


def layer_norm(ours: str, theirs: str, bias: bool = True) -> WeightTable:
    """The entries for one of our norms that is a `torch.nn.LayerNorm` there."""
    table = {f"{ours}/gamma": Foreign(f"{theirs}.weight")}
    if bias:
        table[f"{ours}/beta"] = Foreign(f"{theirs}.bias")
    return table


def google(layers: int) -> WeightTable:
    """The variables of one of Google's TF1 checkpoints with this many blocks."""

    def dense(ours: str, theirs: str) -> WeightTable:
        return {f"{ours}/{weight}": Foreign(f"{theirs}/{weight}") for weight in ("kernel", "bias")}

    def norm(ours: str, theirs: str) -> WeightTable:
        return {f"{ours}/{weight}": Foreign(f"{theirs}/{weight}") for weight in ("gamma", "beta")}

    table = {
        "encoder/embeddings/words": Foreign("bert/embeddings/word_embeddings"),
        "encoder/embeddings/segments": Foreign("bert/embeddings/token_type_embeddings"),
        "encoder/embeddings/positions": Foreign("bert/embeddings/position_embeddings"),
        **norm("encoder/embeddings/norm", "bert/embeddings/LayerNorm"),
        **dense("encoder/pooler", "bert/pooler/dense"),
        **dense("masked_lm/transform", "cls/predictions/transform/dense"),
        **norm("masked_lm/norm", "cls/predictions/transform/LayerNorm"),
        "masked_lm/bias": Foreign("cls/predictions/output_bias"),
        "next_sentence/kernel": Foreign("cls/seq_relationship/output_weights", transposed=True),
        "next_sentence/bias": Foreign("cls/seq_relationship/output_bias"),
        "classifier/kernel": Foreign("output_weights", transposed=True),
        "classifier/bias": Foreign("output_bias"),
        "span/kernel": Foreign("cls/squad/output_weights", transposed=True),
        "span/bias": Foreign("cls/squad/output_bias"),
    }
    for index in range(layers):
        ours, theirs = f"encoder/block_{index}", f"bert/encoder/layer_{index}"
        table |= {
            **dense(f"{ours}/attention/query", f"{theirs}/attention/self/query"),
            **dense(f"{ours}/attention/key", f"{theirs}/attention/self/key"),
            **dense(f"{ours}/attention/value", f"{theirs}/attention/self/value"),
            **dense(f"{ours}/attention_output", f"{theirs}/attention/output/dense"),
            **norm(f"{ours}/attention_norm", f"{theirs}/attention/output/LayerNorm"),
            **dense(f"{ours}/expand", f"{theirs}/intermediate/dense"),
            **dense(f"{ours}/contract", f"{theirs}/output/dense"),
            **norm(f"{ours}/output_norm", f"{theirs}/output/LayerNorm"),
        }
    return table


def rename(tensors: Mapping[str, ReadTensor], table: Mapping[str, Foreign]) -> dict[str, ReadTensor]:
    """Foreign tensors under our names and in our layout. Those that the table does not list keep their names."""
    listed = {place.name for place in table.values()}
    renamed = {name: read for name, read in tensors.items() if name not in listed}
    for ours, place in table.items():
        if place.name in tensors:
            renamed[ours] = functools.partial(_in_our_layout, tensors[place.name], place)
    return renamed


def _in_our_layout(read: ReadTensor, place: Foreign) -> np.ndarray:
    """A tensor of a shape that does not fit is passed on, so that loading can refuse it by name."""
    value = read()
    axis = place.unit_axis
    if axis is not None and value.ndim > axis and value.shape[axis] == 1:
        value = value.squeeze(axis)
    if place.parts > 1 and value.ndim > 0:
        value = np.array_split(value, place.parts)[place.part]
    return value.T if place.transposed else value


def foreign(arrays: Mapping[str, np.ndarray], table: Mapping[str, Foreign]) -> dict[str, np.ndarray]:
    """Our tensors under foreign names and in their layout. The table must list them all."""
    parts_by_name: dict[str, list[np.ndarray]] = {}
    for ours in sorted(arrays, key=lambda name: table[name].part):
        place = table[ours]
        value = arrays[ours].T if place.transposed else arrays[ours]
        if place.unit_axis is not None:
            value = np.expand_dims(value, place.unit_axis)
        parts_by_name.setdefault(place.name, []).append(value)
    return {name: _stacked(parts) for name, parts in parts_by_name.items()}


def _stacked(parts: list[np.ndarray]) -> np.ndarray:
    whole = parts[0] if len(parts) == 1 else np.concatenate(parts)
    return np.asarray(whole, order="C")


def keras_layers(layers: Mapping[str, str], block: Mapping[str, str], depth: int, block_path: str) -> dict[str, str]:
    """Our name for each layer of another library's Keras model.

    Args:
        layers: Our name for each of its layers outside the blocks.
        block: Our name for each layer within a block.
        depth: The number of blocks.
        block_path: Its name for a block, with `{}` for the block's number.
    """
    names = dict(layers)
    for index in range(depth):
        for theirs, ours in block.items():
            names[f"{block_path.format(index)}/{theirs}"] = f"encoder/block_{index}/{ours}"
    return names


def for_keras_weight(path: str, layers: Mapping[str, str]) -> str:
    """Our name for the Keras weight at `path`, given the result of `keras_layers`."""
    layer_path, _, weight = path.removesuffix(":0").rpartition("/")
    (layer,) = (ours for theirs, ours in layers.items() if f"/{layer_path}".endswith(f"/{theirs}"))
    if weight == "embeddings":  # a table is a layer there, and a weight here
        return layer
    return f"{layer}/{weight.removeprefix('output_')}"


def without_head_axis(name: str, value: np.ndarray) -> np.ndarray:
    """Keras's attention layers keep an axis for the heads, which ours merge with the next."""
    if name.endswith("attention_output/kernel"):
        return value.reshape(-1, value.shape[-1])
    if "/attention/" in name:
        return value.reshape(*value.shape[:-2], -1)
    return value
