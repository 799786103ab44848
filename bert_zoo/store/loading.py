"""Opens whatever the user gave as a MODEL or a vocabulary."""

import dataclasses
from pathlib import Path

from bert_zoo.console import log
from bert_zoo.errors import UserError
from bert_zoo.fileio import files, ledger
from bert_zoo.fileio.paths import locate
from bert_zoo.store import model_folder
from bert_zoo.store.foreign import garden, hf_tokenizer, hub, huggingface, keras_preset, keras_tokenizers, tf1
from bert_zoo.store.foreign.hub import ModelFiles
from bert_zoo.store.stored_model import StoredModel
from bert_zoo.tokenization import tokenizer_files, vocabulary_file
from bert_zoo.tokenization.tokenizer import Tokenizer
from bert_zoo.tokenization.wordpiece import WordPiece


def open_model(
    source: str, lower_case: bool | None = None, for_training: bool = False, with_pipeline: bool = True
) -> StoredModel:
    """Opens a model of any format that we read.

    Args:
        source: A folder, a checkpoint's prefix, or `hf://org/name`.
        lower_case: Overrides the casing of a foreign checkpoint, with a warning. A model of ours must agree with it.
        for_training: Whether a run starts from it. A foreign vocabulary with no capitals is then lower-cased by
            default, and no sentence-transformers pipeline is read.
        with_pipeline: Whether to read a sentence-transformers pipeline, and so refuse one that we cannot compute.
    """
    stored = _read_model(source, lower_case, with_pipeline and not for_training)
    card = stored.card
    if card.tokenizer.size > card.encoder.vocab_size:
        raise UserError(
            f"{source}: its vocabulary has {card.tokenizer.size:,} tokens, but its vocab_size is "
            f"{card.encoder.vocab_size:,}. Check that its tokenizer and its weights belong together."
        )
    tokenizer = _with_casing(card.tokenizer, stored.is_foreign, lower_case, for_training, source)
    return dataclasses.replace(stored, card=dataclasses.replace(card, tokenizer=tokenizer))


def open_tokenizer(source: str, lower_case: bool | None = None, for_training: bool = False) -> Tokenizer:
    """The tokenizer of a vocab.txt or of a model, whose weights are not fetched. The arguments are `open_model`'s."""
    if source.startswith(hub.SCHEME):
        tokenizer = _read_foreign_tokenizer(hub.open_repository(source, huggingface.SMALL_FILES))
        return _with_casing(tokenizer, True, lower_case, for_training, source)
    path = locate(source)
    if path.name == "vocab.txt" and (path.parent / model_folder.CARD).is_file():
        path = path.parent
    has_our_card = any((path / name).is_file() for name in (model_folder.CARD, model_folder.SIDE_CARD))
    if not has_our_card and (path / huggingface.CONFIG).is_file():
        tokenizer = _read_foreign_tokenizer(ModelFiles(source, path))
        return _with_casing(tokenizer, True, lower_case, for_training, source)
    if has_our_card or (not path.is_dir() and tf1.prefix_of(path)):
        return open_model(str(path), lower_case, for_training, with_pipeline=False).card.tokenizer
    return vocabulary_file.read(path / "vocab.txt" if path.is_dir() else path, lower_case)


def _read_foreign_tokenizer(model: ModelFiles) -> Tokenizer:
    if keras_preset.is_preset(model):
        return keras_tokenizers.read(model)
    return hf_tokenizer.read(model.folder, model.source)


def _read_model(source: str, lower_case: bool | None, with_pipeline: bool) -> StoredModel:
    if source.startswith(hub.SCHEME):
        return _read_with_config(hub.open_repository(source, huggingface.SMALL_FILES), with_pipeline)
    path = locate(source)
    if (path / model_folder.CARD).is_file():
        return model_folder.read(path)
    is_google_release = (path / tf1.CONFIG).is_file() and tf1.prefix_of(path) is not None
    if (path / huggingface.CONFIG).is_file() and not is_google_release:
        return model_folder.with_side_card(_read_with_config(ModelFiles(source, path), with_pipeline), path)
    prefix = tf1.prefix_of(path)
    if prefix is None:
        raise _not_a_model(source, path)
    read = garden.read if garden.OBJECT_GRAPH in tf1.open_tensors(prefix) else tf1.read
    return model_folder.with_side_card(read(prefix, lower_case), prefix.parent)


def _read_with_config(model: ModelFiles, with_pipeline: bool) -> StoredModel:
    """Hugging Face models and KerasHub presets both have a config.json."""
    if keras_preset.is_preset(model):
        return keras_preset.read(model)
    return huggingface.read(model, with_pipeline)


def _not_a_model(source: str, path: Path) -> UserError:
    if (path / ledger.RUN).is_file():
        return UserError(f"{source}: it holds no finished model. If training was stopped, run it again to resume.")
    if path.exists():
        return UserError(f"{source}: not a model. Expected a folder with zoo.json, config.json or a Google checkpoint.")
    return files.no_such_model(source)


def _with_casing(
    tokenizer: Tokenizer, is_foreign: bool, lower_case: bool | None, for_training: bool, source: str
) -> Tokenizer:
    """A model of ours was trained with the casing that it states. What a foreign one states may be wrong."""
    if not is_foreign:
        tokenizer_files.check_casing(tokenizer, lower_case, source)
        return tokenizer
    loses_capitals = isinstance(tokenizer, WordPiece) and not tokenizer.lower_case and not tokenizer.has_capitals
    if for_training and loses_capitals and lower_case is not False:
        log.info(
            "%s: its vocabulary has no capitals, so the text is lower-cased. Pass --nolower_case to keep them.", source
        )
        return tokenizer.with_casing(True)
    return tokenizer_files.override_casing(tokenizer, lower_case, source)
