"""A bare vocab.txt, and the file beside it in which `vocab` records the casing that it used."""

from pathlib import Path

from bert_zoo.console import log
from bert_zoo.errors import UserError
from bert_zoo.fileio import files
from bert_zoo.tokenization import tokenizer_files, wordpiece
from bert_zoo.tokenization.wordpiece import WordPiece

FORMAT_VERSION = 1

_SUFFIX = ".casing.json"
_WRITER = "bert-zoo vocab"


def casing_path(path: Path) -> Path:
    return path.with_name(path.name + _SUFFIX)


def check_writable(path: Path) -> None:
    """Refuses to write a vocabulary if a file of the user's has the name of its casing file."""
    casing_file = casing_path(path)
    if casing_file.exists() and not _is_casing_file(casing_file):
        raise UserError(
            f"{casing_file}: `vocab` records the casing in a file of this name, but did not write this one. "
            "Move it, or choose another --output."
        )


def write(path: Path, tokenizer: WordPiece) -> None:
    """The casing file goes first, so that a vocabulary never stands without it."""
    record = {"format_version": FORMAT_VERSION, "written_by": _WRITER, "tokenizer": tokenizer_files.describe(tokenizer)}
    files.write_json(casing_path(path), record)
    files.write_text(path, wordpiece.vocabulary_text(tokenizer.tokens))


def read(path: Path, lower_case: bool | None) -> WordPiece:
    """The tokenizer of a vocab.txt.

    Args:
        path: The file.
        lower_case: Overrides the casing that `vocab` recorded. Without either, it is told from the tokens.
    """
    tokens = wordpiece.read_tokens(path)
    casing_file = casing_path(path)
    if _is_casing_file(casing_file):
        with files.versioned_json(casing_file, FORMAT_VERSION) as record:
            contents = {wordpiece.VOCABULARY_FILE: wordpiece.vocabulary_text(tokens).encode()}
            tokenizer = WordPiece.from_files(record["tokenizer"], contents, str(path))
            if tokenizer.fingerprint == record["tokenizer"]["sha256"]:
                return tokenizer_files.override_casing(tokenizer, lower_case, str(path))
        log.warning(
            "%s has changed since `vocab` wrote it, so the casing in %s is not used. "
            "Delete that file, and pass --lower_case or --nolower_case.",
            path,
            casing_file.name,
        )
    return WordPiece(tokens, str(path), lower_case)


def _is_casing_file(path: Path) -> bool:
    """Whether `vocab` wrote this file to record a vocabulary's casing."""
    return path.is_file() and f'"written_by": "{_WRITER}"'.encode() in path.read_bytes()
