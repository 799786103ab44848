"""Reads and writes the tokenizer of a Hugging Face folder. One that cannot be read exactly is refused by name."""

import contextlib
import dataclasses
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bert_zoo.errors import UserError
from bert_zoo.fileio import files
from bert_zoo.formatting.template import Template
from bert_zoo.store.foreign import hf_tokenizer_json
from bert_zoo.store.foreign.hf_tokenizer_folder import (
    ADDED_TOKENS_FILE,
    CONFIG_FILE,
    DEBERTA_FILE,
    PIPELINE_FILE,
    SENTENCEPIECE_FILE,
    SPECIAL_TOKENS_FILE,
    TokenizerFolder,
)
from bert_zoo.store.foreign.hf_tokenizer_json import Json, Normalization, PairFormat
from bert_zoo.tokenization import bpe, tokenizer_files, wordpiece
from bert_zoo.tokenization.added_tokens import AddedToken
from bert_zoo.tokenization.bpe import BytePair
from bert_zoo.tokenization.sentence_piece import MARK, SentencePiece
from bert_zoo.tokenization.tokenizer import Tokenizer
from bert_zoo.tokenization.wordpiece import WordPiece

# The files that `read` may need.
FILE_NAMES = (
    PIPELINE_FILE,
    CONFIG_FILE,
    SPECIAL_TOKENS_FILE,
    ADDED_TOKENS_FILE,
    SENTENCEPIECE_FILE,
    DEBERTA_FILE,
    wordpiece.VOCABULARY_FILE,
    bpe.VOCABULARY_FILE,
    bpe.MERGES_FILE,
)


def read(folder: Path, source: str, lower_case: bool | None = None) -> Tokenizer:
    """The tokenizer of a Hugging Face folder, of which only `FILE_NAMES` and config.json are needed.

    Args:
        folder: The folder.
        source: Names it in messages.
        lower_case: Overrides the folder's casing, with a warning.
    """
    with _reporting_damage(source):
        tokenizer = TokenizerFolder(folder, source).tokenizer()
    return tokenizer_files.override_casing(tokenizer, lower_case, source)


def pair_format(folder: Path, source: str) -> PairFormat | None:
    """How the folder's tokenizer joins two texts, or None if it does not say."""
    with _reporting_damage(source):
        return TokenizerFolder(folder, source).pair_format()


@contextlib.contextmanager
def _reporting_damage(source: str) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except (KeyError, TypeError, AttributeError, ValueError, IndexError, OverflowError) as error:
        raise UserError(
            f"{source}: its tokenizer's files are damaged ({type(error).__name__}: {str(error)[:200]}). "
            "Save or download them again."
        ) from None


def write(
    folder: Path,
    tokenizer: Tokenizer,
    *,
    max_length: int,
    pair_template: Template,
    segment_ids: bool = True,
    keeps_end: bool = False,
) -> None:
    """Writes tokenizer.json and tokenizer_config.json for `AutoTokenizer`, beside the tokenizer's own files.

    Args:
        folder: Where to write.
        tokenizer: What to write.
        max_length: The most tokens that the model takes.
        pair_template: The model's plain template for two texts.
        segment_ids: Whether the model takes `token_type_ids`.
        keeps_end: Whether a longer text loses its start, and not its end.
    """
    config: Json = {"tokenizer_class": "PreTrainedTokenizerFast", "model_max_length": max_length}
    config |= {f"{role}_token": tokenizer.special_tokens[role] for role in tokenizer.special}
    config["model_input_names"] = ["input_ids", *(["token_type_ids"] if segment_ids else []), "attention_mask"]
    if keeps_end:
        config["truncation_side"] = "left"
    normalization = Normalization(list(tokenizer.extras.normalizer))
    if isinstance(tokenizer, WordPiece):
        parts = _wordpiece_parts(tokenizer, normalization, config)
    elif isinstance(tokenizer, BytePair):
        parts = _byte_pair_parts(tokenizer, config)
    else:
        assert isinstance(tokenizer, SentencePiece)
        normalization.character_map = tokenizer.character_map
        parts = _sentence_piece_parts(tokenizer)
    # A named class rebuilds the tokenizer in its own usual form, so it is given only to one that has that form.
    usual_pair_length = 5 if isinstance(tokenizer, WordPiece) else 6
    if tokenizer_files.is_plain(tokenizer) and len(pair_template) == usual_pair_length:
        config["tokenizer_class"] = "BertTokenizer" if isinstance(tokenizer, WordPiece) else "RobertaTokenizer"

    pipeline = {
        "version": "1.0",
        "added_tokens": _added_token_entries(tokenizer),
        "normalizer": hf_tokenizer_json.write_normalizer(normalization),
        "post_processor": hf_tokenizer_json.write_post_processor(tokenizer, pair_template, segment_ids),
        **parts,
    }
    files.write_text(folder / PIPELINE_FILE, json.dumps(pipeline, ensure_ascii=False))
    files.write_json(folder / CONFIG_FILE, config)
    tokenizer_files.write(tokenizer, folder)


def _added_token_entries(tokenizer: Tokenizer) -> list[Json]:
    tokens = {
        token_id: AddedToken(tokenizer.special_tokens[role], token_id, special=True, lstrip=role == "mask")
        for role, token_id in tokenizer.special.items()
    }
    tokens |= {token.id: token for token in tokenizer.added_tokens}
    return [dataclasses.asdict(tokens[token_id]) | {"single_word": False} for token_id in sorted(tokens)]


def _wordpiece_parts(tokenizer: WordPiece, normalization: Normalization, config: Json) -> dict[str, Any]:
    """The model, pre-tokenizer and decoder. BERT's options are also put into `normalization` and `config`."""
    lowercase = tokenizer.lower_case and "lowercase" not in normalization.steps
    normalization.bert = {
        "clean_text": tokenizer.clean_text,
        "handle_chinese_chars": tokenizer.split_chinese,
        "strip_accents": tokenizer.strip_accents,
        "lowercase": lowercase,
    }
    config |= {"do_lower_case": lowercase, "strip_accents": tokenizer.strip_accents}
    config["tokenize_chinese_chars"] = tokenizer.split_chinese
    model = {
        "type": "WordPiece",
        "unk_token": tokenizer.special_tokens["unk"],
        "continuing_subword_prefix": "##",
        "max_input_chars_per_word": tokenizer.dialect.max_word_characters,
        "vocab": tokenizer.vocabulary,
    }
    decoder = {"type": "WordPiece", "prefix": "##", "cleanup": True}
    return {"pre_tokenizer": {"type": "BertPreTokenizer"}, "decoder": decoder, "model": model}


def _byte_pair_parts(tokenizer: BytePair, config: Json) -> dict[str, Any]:
    config["add_prefix_space"] = tokenizer.add_prefix_space
    byte_level = {"type": "ByteLevel", "add_prefix_space": tokenizer.add_prefix_space, "trim_offsets": True}
    model = {"type": "BPE", "vocab": tokenizer.vocabulary, "merges": [" ".join(merge) for merge in tokenizer.merges]}
    return {"pre_tokenizer": byte_level, "decoder": byte_level, "model": model}


def _sentence_piece_parts(tokenizer: SentencePiece) -> dict[str, Any]:
    metaspace = {"type": "Metaspace", "replacement": MARK, "prepend_scheme": "always", "split": True}
    pre_tokenizer: Json = metaspace
    if tokenizer.split_whitespace:
        pre_tokenizer = {"type": "Sequence", "pretokenizers": [{"type": "WhitespaceSplit"}, metaspace]}
    model = {"type": "Unigram", "unk_id": tokenizer.special["unk"], "vocab": tokenizer.pieces}
    return {"pre_tokenizer": pre_tokenizer, "decoder": metaspace, "model": model}
