"""Keeps a tokenizer beside a model or its data, and checks that two of them agree."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bert_zoo import files
from bert_zoo.errors import UserError
from bert_zoo.text.bpe import BytePair
from bert_zoo.text.tokenizer import Tokenizer
from bert_zoo.text.wordpiece import WordPiece

FILE_NAMES = ("vocab.txt", "vocab.json", "merges.txt")


def describe(tokenizer: Tokenizer) -> dict[str, Any]:
    return tokenizer.settings() | {"size": tokenizer.size, "sha256": tokenizer.fingerprint}


def write(tokenizer: Tokenizer, folder: Path) -> dict[str, Any]:
    """Writes its files, and returns the description that `read` needs."""
    for name, text in tokenizer.files().items():
        files.write_text(folder / name, text)
    return describe(tokenizer)


def read(folder: Path, description: Mapping[str, Any]) -> Tokenizer:
    tokenizer: Tokenizer
    if description["type"] == "bpe":
        tokenizer = BytePair.read(folder)
    else:
        tokenizer = WordPiece.read(folder / "vocab.txt", description["lower_case"], description["strip_accents"])
    if tokenizer.fingerprint != description["sha256"]:
        raise UserError(f"{folder}: its vocabulary has changed since the folder was written. Restore it.")
    return tokenizer


def check_same(ours: Tokenizer, our_source: str, theirs: Tokenizer, their_source: str) -> None:
    if ours.fingerprint != theirs.fingerprint:
        cause = f"vocabulary ({ours.size:,} tokens) is not that of {their_source} ({theirs.size:,} tokens)"
    elif ours.settings() != theirs.settings():
        cause = f"casing ({ours.settings()}) is not that of {their_source} ({theirs.settings()})"
    else:
        return
    raise UserError(f"{our_source}: its {cause}. Make the data with --vocab={their_source}.")


def check_casing(tokenizer: Tokenizer, lower_case: bool | None, source: str) -> None:
    """Refuses a `--lower_case` that contradicts the tokenizer of a model or its data."""
    actual = tokenizer.settings().get("lower_case", False)
    if lower_case not in (None, actual):
        flag, kind = ("--nolower_case", "lower-cased") if actual else ("--lower_case", "cased")
        raise UserError(f"{flag} contradicts {source}, which is {kind}. Leave the flag out.")
