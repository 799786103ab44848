"""Hugging Face's Rust tokenizer, called directly, as it stands before ONNX Runtime and OpenVINO in a server."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import tokenizers
import transformers

INPUTS = ["input_ids", "attention_mask"]
# A batch on which to trace a model. One row is padded, so that the trace keeps the mask.
SAMPLE = {"input_ids": [[5] * 8] * 2, "attention_mask": [[1] * 8, [1] * 5 + [0] * 3], "token_type_ids": [[0] * 8] * 2}


def load(folder: Path, max_length: int) -> tokenizers.Tokenizer:
    """The folder's tokenizer. It pads a batch to its longest row."""
    wrapper = transformers.AutoTokenizer.from_pretrained(folder)
    tokenizer = wrapper.backend_tokenizer
    tokenizer.enable_padding(pad_id=wrapper.pad_token_id)
    tokenizer.enable_truncation(max_length)
    return tokenizer


def arrays(encodings: list[tokenizers.Encoding], names: list[str]) -> dict[str, np.ndarray]:
    """The model's inputs of these names, each [B, L]."""
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    return {name: np.array([getattr(each, fields[name]) for each in encodings]) for name in names}


def encoder(folder: Path) -> Callable[[list[str]], dict[str, np.ndarray]]:
    """A function from single texts to `INPUTS`."""
    tokenizer = load(folder, 128)
    return lambda texts: arrays(tokenizer.encode_batch(texts), INPUTS)
