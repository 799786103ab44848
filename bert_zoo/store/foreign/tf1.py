"""Reads and writes Google's TF1 BERT checkpoints."""

import dataclasses
import functools
import glob
import re
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import tensorflow as tf

from bert_zoo.errors import UserError, shorten, some
from bert_zoo.fileio import files, paths
from bert_zoo.fileio.paths import locate
from bert_zoo.settings import encoder as encoder_settings
from bert_zoo.settings.encoder import EncoderConfig
from bert_zoo.store import size_check, weight_names
from bert_zoo.store.families.bert import Bert
from bert_zoo.store.foreign import format_limits
from bert_zoo.store.stored_model import ModelCard, StoredModel
from bert_zoo.tokenization import tokenizer_files
from bert_zoo.tokenization.wordpiece import WordPiece

CONFIG = "bert_config.json"
PREFIX = "bert_model.ckpt"

_CONFIG_KEYS = (*encoder_settings.GOOGLE_KEYS, "variant", "options", "layer_norm_eps", "use_token_type")


def prefix_of(path: Path) -> Path | None:
    """The checkpoint that is meant by a folder, a prefix, or any one of a checkpoint's files.

    In a folder of numbered checkpoints it is the newest. None if there is no checkpoint.
    """
    if not path.is_dir():
        prefix = path.with_name(re.sub(r"\.(index|meta|data-\d+-of-\d+)$", "", path.name))
        return prefix if index_file(prefix).is_file() else None
    prefixes = [index.with_suffix("") for index in sorted(paths.glob(path, "*.index"))]
    if len(prefixes) <= 1:
        return prefixes[0] if prefixes else None
    prefix_by_step: dict[int, Path] = {}
    for prefix in prefixes:
        numbered = re.fullmatch(r"(?:model\.)?ckpt-(\d+)", prefix.name)
        if not numbered:
            names = some(prefix.name for prefix in prefixes)
            raise UserError(f"{path}: it holds several checkpoints ({names}). Name one.")
        prefix_by_step.setdefault(int(numbered[1]), prefix)
    return prefix_by_step[max(prefix_by_step)]


def index_file(prefix: Path) -> Path:
    """The file that marks a checkpoint as whole. It holds a checksum of every tensor."""
    return locate(f"{prefix}.index")


def read(prefix: Path, lower_case: bool | None) -> StoredModel:
    """A checkpoint with its bert_config.json and vocab.txt beside it."""
    encoder = read_config(beside(prefix, CONFIG))
    card = ModelCard(encoder=encoder, tokenizer=read_vocabulary(prefix, lower_case))
    data_files = list(paths.glob(prefix.parent, f"{glob.escape(prefix.name)}.data-*"))
    if data_files:  # their absence is reported when a tensor is read
        size_check.check(encoder, str(prefix.with_name(CONFIG)), data_files)
    size_check.check_vocabulary(encoder, card.tokenizer.size, str(prefix))
    return read_weights(prefix, card)


def beside(prefix: Path, name: str) -> Path:
    """A file that must lie in the checkpoint's folder."""
    path = prefix.with_name(name)
    if not path.is_file():
        raise UserError(f"{prefix.parent}: a Google checkpoint needs its {name} beside it. Copy that there.")
    return path


def read_vocabulary(prefix: Path, lower_case: bool | None) -> WordPiece:
    """A release does not state its casing. It is cased if its vocabulary has capitals, or if `lower_case` is False."""
    return WordPiece.read(beside(prefix, "vocab.txt"), False if lower_case is False else None)


def read_config(path: Path) -> EncoderConfig:
    """Google's code ignores unknown keys, and defaults to 16 segment types."""
    config = {"type_vocab_size": 16} | files.read_json(path)
    values = {key: value for key, value in config.items() if key in _CONFIG_KEYS}
    values["hidden_act"] = str(values.get("hidden_act", "gelu")).lower()
    return encoder_settings.parse(values, str(path))


def read_weights(prefix: Path, card: ModelCard) -> StoredModel:
    """A checkpoint's weights, without its optimizer's, for a card that was made elsewhere."""
    tensors = open_tensors(prefix)
    weights = {name: read for name, read in tensors.items() if not re.search("adam_[mv]$|global_step", name)}
    table = weight_names.google(card.encoder.num_hidden_layers)
    return StoredModel(
        source=str(prefix),
        card=card,
        tensors=weight_names.rename(weights, table),
        weight_files=(index_file(prefix),),
        foreign_names={ours: place.name for ours, place in table.items()},
        is_foreign=True,
    )


def open_tensors(prefix: Path) -> dict[str, Callable[[], np.ndarray]]:
    """For each variable of a TensorFlow checkpoint, a function that reads it."""

    def check_readable() -> None:
        """TensorFlow reports a failed read as it does damage."""
        files.check_readable(paths.glob(prefix.parent, f"{glob.escape(prefix.name)}.*"))

    try:
        reader = tf.compat.v1.train.NewCheckpointReader(str(prefix))
    except (tf.errors.OpError, ValueError, RuntimeError) as error:
        check_readable()
        raise UserError(f"{prefix}.index: the checkpoint is damaged ({shorten(error)}). Fetch it again.") from None

    def read_tensor(name: str) -> np.ndarray:
        try:
            return reader.get_tensor(name)
        except (tf.errors.OpError, IndexError, RuntimeError, ValueError):
            check_readable()
            raise UserError(f"{prefix}: cannot read '{name}'; its .data file is missing or damaged.") from None

    return {name: functools.partial(read_tensor, name) for name in reader.get_variable_to_shape_map()}


def check(stored: StoredModel, format_name: str = "tf1") -> None:
    """Refuses a model that is not Google's BERT, which is all that this format and the Model Garden's hold."""
    card = stored.card
    if card.family.name != Bert.name:
        raise format_limits.cannot_hold(stored, format_name, f"a {card.family.title} model")
    format_limits.check_architecture(stored, format_name, EncoderConfig(hidden_size=card.encoder.hidden_size))
    if not isinstance(card.tokenizer, WordPiece) or not tokenizer_files.is_plain(card.tokenizer):
        raise format_limits.cannot_hold(stored, format_name, "any tokenizer but BERT's plain WordPiece")


def computed_config(encoder: EncoderConfig) -> EncoderConfig:
    """What Google's code computes in place of `encoder`. It has one form of GELU, and one epsilon for its norms."""
    activation = "gelu" if encoder.hidden_act == "gelu_exact" else encoder.hidden_act
    return dataclasses.replace(encoder, hidden_act=activation, masked_lm_act=None, layer_norm_eps=1e-12)


def write(folder: Path, stored: StoredModel) -> None:
    """Writes a model that has passed `check`, as one of Google's releases is laid out."""
    card = stored.card
    table = weight_names.google(card.encoder.num_hidden_layers)
    write_tensors(folder / PREFIX, weight_names.foreign(stored.arrays_with_segments(), table))
    write_config(folder, computed_config(card.encoder))
    tokenizer_files.write(card.tokenizer, folder)


def write_config(folder: Path, encoder: EncoderConfig) -> None:
    """Writes bert_config.json."""
    files.write_json(folder / CONFIG, {key: getattr(encoder, key) for key in encoder_settings.GOOGLE_KEYS})


def write_tensors(prefix: Path, tensors: Mapping[str, np.ndarray]) -> None:
    """The op renames the index into place last, so a checkpoint that has one is whole."""
    with tf.device("CPU:0"):
        tf.raw_ops.SaveV2(
            prefix=str(prefix),
            tensor_names=list(tensors),
            shape_and_slices=[""] * len(tensors),
            tensors=list(tensors.values()),
        )
