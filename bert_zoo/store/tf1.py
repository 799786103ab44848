"""Reads Google's TF1 BERT checkpoints."""

import functools
import re
from pathlib import Path

import numpy as np
import tensorflow as tf

from bert_zoo import architecture, files
from bert_zoo.errors import UserError, some
from bert_zoo.store import names
from bert_zoo.store.stored import ModelCard, StoredModel
from bert_zoo.text.wordpiece import WordPiece

CONFIG = "bert_config.json"


def prefix_of(path: Path) -> Path | None:
    """The checkpoint meant by a folder, a prefix, or any one of a checkpoint's files."""
    if not path.is_dir():
        prefix = path.with_name(re.sub(r"\.(index|meta|data-\d+-of-\d+)$", "", path.name))
        return prefix if Path(f"{prefix}.index").is_file() else None
    found = [index.with_suffix("") for index in sorted(path.glob("*.index"))]
    steps = [re.fullmatch(r"model\.ckpt-(\d+)", prefix.name) for prefix in found]
    if found and all(steps):
        return path / f"model.ckpt-{max(int(step[1]) for step in steps if step)}"
    if len(found) > 1:
        raise UserError(f"{path}: it holds several checkpoints ({some(p.name for p in found)}). Name one.")
    return found[0] if found else None


def read(prefix: Path, lower_case: bool | None) -> StoredModel:
    folder = prefix.parent
    for name in (CONFIG, "vocab.txt"):
        if not (folder / name).is_file():
            raise UserError(f"{folder}: a Google checkpoint needs its {name} beside it. Copy that there.")
    # Google's code ignores unknown keys, and defaults to 16 segment types.
    values = {"type_vocab_size": 16} | files.read_json(folder / CONFIG)
    values = {key: value for key, value in values.items() if key in architecture.KEYS}
    values["hidden_act"] = str(values.get("hidden_act", "gelu")).lower()
    encoder = architecture.parse(values, str(folder / CONFIG))
    # The release does not state its casing, so the vocabulary tells, and the flag if there are no capitals.
    tokenizer = WordPiece.read(folder / "vocab.txt", None if lower_case is not False else False)
    try:
        reader = tf.train.load_checkpoint(str(prefix))
    except (tf.errors.OpError, ValueError, RuntimeError) as error:
        raise UserError(f"{prefix}.index: the checkpoint is damaged ({error}).") from None

    def tensor(name: str) -> np.ndarray:
        try:
            return reader.get_tensor(name)
        except (tf.errors.OpError, IndexError, RuntimeError, ValueError):
            raise UserError(f"{prefix}: cannot read '{name}'; its .data file is missing or damaged.") from None

    trained = (name for name in reader.get_variable_to_shape_map() if not re.search("adam_[mv]$|global_step", name))
    table = names.google(encoder.num_hidden_layers)
    return StoredModel(
        str(prefix),
        ModelCard(encoder=encoder, tokenizer=tokenizer),
        names.rename({name: functools.partial(tensor, name) for name in trained}, table),
        (Path(f"{prefix}.index"),),  # it holds a checksum of every tensor
        {ours: theirs.name for ours, theirs in table.items()},
    )
