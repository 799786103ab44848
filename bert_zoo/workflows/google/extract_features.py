"""Google's extract_features.py: the vectors of every token, in some of the encoder's blocks."""

import itertools
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from bert_zoo import console
from bert_zoo.console import log
from bert_zoo.encoders.backbone import Backbone
from bert_zoo.errors import UserError
from bert_zoo.fileio import files
from bert_zoo.fileio.text_file import TextFile
from bert_zoo.formatting import batching, template
from bert_zoo.settings.google import ExtractFeatures
from bert_zoo.workflows.google import inputs

_BETWEEN_TEXTS = " ||| "
_DEFAULT_LAYERS = (-1, -2, -3, -4)


def run(flags: ExtractFeatures) -> Path:
    file = TextFile(flags.input_file, flags.encoding)
    line_count = sum(1 for _ in file.lines())
    sources = [file.path, flags.vocab_file, flags.bert_config_file]
    output = inputs.result_file(flags.output_file, sources, flags.init_checkpoint)
    tokenizer = inputs.tokenizer(flags.vocab_file, flags.do_lower_case, flags.init_checkpoint)
    start = inputs.start(flags, tokenizer)
    layers = _layers(flags, start.card.encoder.num_hidden_layers)
    if flags.use_tpu:
        log.warning("Only training runs on a TPU, so the features are computed on this machine. Leave --use_tpu out.")
    backbone = Backbone(start.card.encoder)
    backbone.check_length(flags.max_seq_length, "--max_seq_length")
    assert start.stored is not None  # --init_checkpoint is required
    start.stored.load_into(backbone, "encoder/", start.stored.lacks_pooler)
    formatter = template.Formatter(tokenizer, start.card.plain_template(pair=True), flags.max_seq_length)

    @tf.function(input_signature=[tf.TensorSpec([None, 2], tf.string)], autograph=False)
    def compute(pairs: tf.Tensor) -> tuple[template.Rows, tf.Tensor]:
        rows = formatter(tf.unstack(pairs, axis=1))
        outputs = backbone.layer_outputs(batching.pad(rows))
        return rows, tf.stack([outputs[index] for index in layers], axis=2)  # [B, L, layers, N]

    truncation = batching.TruncationStats(formatter)
    line_numbers = itertools.count()
    pairs = map(_split_pair, console.counting("Lines", file.lines(), line_count))
    with files.staged(output) as temporary, temporary.open("w", encoding="ascii") as results:
        while batch := list(itertools.islice(pairs, flags.batch_size)):
            rows, states = compute(tf.constant(batch))
            truncation.add(rows)
            rounded_states = states.numpy().astype(np.float64).round(6)
            for ids, row_states in zip(rows["token_ids"].to_list(), rounded_states, strict=True):
                tokens = [tokenizer.tokens[token].strip() for token in ids]
                features = _features(tokens, row_states[: len(tokens)], layers)
                results.write(json.dumps({"linex_index": next(line_numbers), "features": features}) + "\n")
    truncation.report(flags.input_file)
    return output


def _features(tokens: Sequence[str], states: np.ndarray, layers: Sequence[int]) -> list[dict[str, Any]]:
    """Google's layout for the tokens of one line and their states [tokens, layers, N]."""
    features = []
    for token, vectors in zip(tokens, states.tolist(), strict=True):
        by_layer = [{"index": index, "values": vector} for index, vector in zip(layers, vectors, strict=True)]
        features.append({"token": token, "layers": by_layer})
    return features


def _layers(flags: ExtractFeatures, depth: int) -> tuple[int, ...]:
    for index in flags.layers:
        if not -depth <= index < depth:
            raise UserError(f"--layers: there is no block {index}, as the model has {depth}.")
    return flags.layers or _DEFAULT_LAYERS[:depth]


def _split_pair(line: str) -> tuple[str, str]:
    """A line's two texts, parted at its last separator. With no separator, the second is empty."""
    text = line.replace("\r", "").strip()
    if _BETWEEN_TEXTS not in text:
        return text, ""
    first, second = text.rsplit(_BETWEEN_TEXTS, 1)
    return first, second
