"""Keeps a tokenizer beside a model or its data, and checks that two tokenizers agree."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from bert_zoo.console import log
from bert_zoo.errors import UserError
from bert_zoo.fileio import files
from bert_zoo.tokenization.bpe import BytePair
from bert_zoo.tokenization.normalizer import STEP_NAMES
from bert_zoo.tokenization.sentence_piece import SentencePiece
from bert_zoo.tokenization.tokenizer import Tokenizer
from bert_zoo.tokenization.wordpiece import DIALECT_FILE, WordPiece

AnyTokenizer = TypeVar("AnyTokenizer", bound=Tokenizer)

# Every type of tokenizer, by the name under which it is stored.
TYPES: dict[str, type[Tokenizer]] = {each.TYPE: each for each in (WordPiece, BytePair, SentencePiece)}

FILE_NAMES = tuple(name for each in TYPES.values() for name in each.FILE_NAMES)
SERVING_OPS = frozenset(op for each in TYPES.values() for op in each.serving_ops)

_PLAIN_SETTINGS = {"type", "lower_case", "strip_accents"}


def describe(tokenizer: Tokenizer) -> dict[str, Any]:
    """What must be stored beside `tokenizer.files()` to build the tokenizer again, as JSON."""
    return tokenizer.settings() | {"size": tokenizer.size, "sha256": tokenizer.fingerprint}


def is_plain(tokenizer: Tokenizer) -> bool:
    """Whether it is WordPiece or BPE with no setting but its casing, as every other library's format can hold."""
    return tokenizer.settings().keys() <= _PLAIN_SETTINGS


def write(tokenizer: Tokenizer, folder: Path) -> dict[str, Any]:
    """Writes the tokenizer's files, and returns the description that `read` needs."""
    for name, content in tokenizer.files().items():
        with files.staged(folder / name) as temporary:
            temporary.write_bytes(content)
    return describe(tokenizer)


def read(folder: Path, description: Mapping[str, Any]) -> Tokenizer:
    """The tokenizer that `write` stored in a folder."""
    contents = {}
    for name in _type_of(description, str(folder)).FILE_NAMES:
        if name != DIALECT_FILE or (folder / name).is_file():
            contents[name] = files.existing_file(folder / name).read_bytes()
    return build(description, contents, str(folder))


def build(description: Mapping[str, Any], contents: Mapping[str, bytes], source: str) -> Tokenizer:
    """The tokenizer that gave this `describe(tokenizer)` and these `tokenizer.files()`."""
    tokenizer_type = _type_of(description, source)
    try:
        tokenizer = tokenizer_type.from_files(description, contents, source)
    except UserError:
        raise
    except ValueError as error:  # not UTF-8, or not JSON
        raise UserError(f"{source}: its tokenizer's files are damaged ({error}). Restore them.") from None
    if tokenizer.fingerprint != description["sha256"]:
        raise UserError(f"{source}: its vocabulary has changed since the folder was written. Restore it.")
    return tokenizer


def _type_of(description: Mapping[str, Any], source: str) -> type[Tokenizer]:
    if description["type"] not in TYPES:
        raise UserError(
            f"{source}: its tokenizer is of the type '{description['type']}', which needs a newer release. "
            "Upgrade bert-zoo."
        )
    for step in description.get("normalizer", ()):
        if step not in STEP_NAMES:
            raise UserError(
                f"{source}: its tokenizer has the clean-up step '{step}', which needs a newer release. "
                "Upgrade bert-zoo."
            )
    return TYPES[description["type"]]


def check_same(ours: Tokenizer, our_source: str, theirs: Tokenizer, their_source: str) -> None:
    """Refuses data, made with the tokenizer `ours`, that does not suit the model with the tokenizer `theirs`."""
    our_settings, their_settings = ours.settings(), theirs.settings()
    differing = [key for key in our_settings | their_settings if our_settings.get(key) != their_settings.get(key)]
    if ours.fingerprint != theirs.fingerprint:
        cause = f"vocabulary ({ours.size:,} tokens) is not that of {their_source} ({theirs.size:,} tokens)"
    elif _casing(ours) != _casing(theirs):
        cause = f"casing ({_casing(ours)}) is not that of {their_source} ({_casing(theirs)})"
    elif differing:
        cause = f"tokenizer differs from that of {their_source} in {', '.join(differing)}"
    else:
        return
    raise UserError(f"{our_source}: its {cause}. Make the data with --vocab={their_source}.")


def check_casing(tokenizer: Tokenizer, lower_case: bool | None, source: str) -> None:
    """Refuses a `--lower_case` that contradicts the tokenizer of one of our models or data folders."""
    if lower_case not in (None, tokenizer.lower_case):
        raise UserError(f"{_flag(lower_case)} contradicts {source}, which is {_case(tokenizer)}. Leave the flag out.")


def override_casing(tokenizer: AnyTokenizer, lower_case: bool | None, source: str) -> AnyTokenizer:
    """Lets `--lower_case` override what a foreign checkpoint or a bare vocabulary says, with a warning."""
    if lower_case is None or lower_case == tokenizer.lower_case:
        return tokenizer
    log.warning(
        "%s overrides %s, which says that it is %s. Leave the flag out to tokenize as it says.",
        _flag(lower_case),
        source,
        _case(tokenizer),
    )
    return tokenizer.with_casing(lower_case)


def _flag(lower_case: bool | None) -> str:
    return "--lower_case" if lower_case else "--nolower_case"


def _case(tokenizer: Tokenizer) -> str:
    return "lower-cased" if tokenizer.lower_case else "cased"


def _casing(tokenizer: Tokenizer) -> str:
    accents = "stripped" if tokenizer.settings().get("strip_accents") else "kept"
    return f"{_case(tokenizer)}, accents {accents}"
