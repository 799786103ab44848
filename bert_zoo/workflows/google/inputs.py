"""The config, vocabulary and checkpoint that Google's scripts take as separate files."""

import dataclasses
import re
from collections.abc import Iterable
from pathlib import Path

from bert_zoo.console import log
from bert_zoo.errors import UserError
from bert_zoo.fileio import files
from bert_zoo.fileio.paths import locate
from bert_zoo.runs import output_file
from bert_zoo.settings.google import Run
from bert_zoo.store import loading
from bert_zoo.store.foreign import garden, tf1
from bert_zoo.store.stored_model import ModelCard
from bert_zoo.tokenization.wordpiece import WordPiece
from bert_zoo.training.starting_point import StartingPoint

# The folder of one of Google's released models.
_RELEASE = re.compile(r"(?P<kind>uncased|multilingual|chinese|cased|multi_cased)_L-\d+_H-\d+_A-\d+")


def tokenizer(vocab_file: str, lower_case: bool, checkpoint: str | None = None) -> WordPiece:
    """Opens a vocabulary. As in Google's scripts, the casing must agree with the name of a released checkpoint."""
    for name in Path(checkpoint or "").parts[-2:]:
        release = _RELEASE.fullmatch(name)
        if release is None:
            continue
        is_lower_cased = release["kind"] not in ("cased", "multi_cased")
        if lower_case != is_lower_cased:
            raise UserError(f"--do_lower_case={lower_case} contradicts the release {name}. Pass {is_lower_cased}.")
    wordpiece = WordPiece.read(files.existing_file(vocab_file), lower_case)
    if lower_case and wordpiece.has_capitals:
        log.warning("%s has capitals, so its model is probably cased. If so, pass --do_lower_case=false.", vocab_file)
    return wordpiece


def start(flags: Run, wordpiece: WordPiece) -> StartingPoint:
    """The model that `--bert_config_file` describes, with the weights of `--init_checkpoint` if there is one."""
    encoder = tf1.read_config(files.existing_file(flags.bert_config_file))
    if wordpiece.size > encoder.vocab_size:
        raise UserError(
            f"{flags.bert_config_file}: its vocab_size is {encoder.vocab_size:,}, "
            f"but the vocabulary has {wordpiece.size:,} tokens."
        )
    checkpoint = flags.init_checkpoint
    card = ModelCard(encoder=encoder, tokenizer=wordpiece, max_length=flags.max_seq_length, origin=checkpoint)
    if not checkpoint:
        return StartingPoint(card, None)
    prefix = tf1.prefix_of(locate(checkpoint))
    if prefix and garden.OBJECT_GRAPH not in tf1.open_tensors(prefix):  # Google's own needs no files beside it
        return StartingPoint(card, tf1.read_weights(prefix, card))
    stored = loading.open_model(checkpoint)
    if stored.card.encoder.variant != "origin":
        raise UserError(f"{stored.source}: Google's scripts have no {stored.card.encoder.variant} encoder.")
    return StartingPoint(card, dataclasses.replace(stored, card=card))


def result_file(path: str | Path, sources: Iterable[object], checkpoint: str | None = None) -> Path:
    """Checks that a result may be written. It replaces an earlier one, but none of `sources` and no part of a model."""
    file = output_file.claim(str(path), overwrite=True, inputs=sources, models=[checkpoint])
    if file.exists():
        log.info("Replacing %s, as Google's script does.", file)
    return file
