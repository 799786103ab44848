"""`evaluate --masked_lm`: how well a pre-trained model predicts the masked tokens of a corpus."""

import dataclasses
import math
import random
import sys
import tempfile
from pathlib import Path
from typing import Any

from bert_zoo.console import log
from bert_zoo.corpus import batches, documents, reading, records, sharding
from bert_zoo.corpus.reading import CorpusFile
from bert_zoo.corpus.records import Records
from bert_zoo.devices import strategy
from bert_zoo.errors import UserError
from bert_zoo.inference import opening
from bert_zoo.inference.loaded_model import LoadedModel
from bert_zoo.inference.usable_model import UsableModel
from bert_zoo.models.pretrainer import Pretrainer
from bert_zoo.settings import defaults
from bert_zoo.settings.commands import EvaluateSettings, LoadSettings
from bert_zoo.tokenization import tokenizer_files
from bert_zoo.training import pretraining_scores

_FLAGS = ("masked_lm", "input", "batch_size", "encoding", "text_column", "sheet")  # besides those that load a model
# Masks are drawn a batch at a time, so this is fixed whatever --batch_size is. It is the default of `pretrain`.
_ROWS_MASKED_TOGETHER = 32


def is_asked_for(model: UsableModel, settings: EvaluateSettings) -> bool:
    """Whether the flag asks for it, or a model that can only fill masks is given text that can have no labels."""
    if settings.masked_lm:
        return True
    only_fills_masks = isinstance(model, LoadedModel) and not model.has_task_head and model.stored.has("masked_lm")
    if not only_fills_masks or not isinstance(settings.input, str):
        return False
    return records.is_ours(settings.input) or all(file.format != "table" for file in _open_corpus(settings))


def evaluate(usable: UsableModel, settings: EvaluateSettings) -> dict[str, Any]:
    """The number of `examples`, and the loss, perplexity and accuracy over all their masked tokens."""
    model = opening.with_weights(usable, "--masked_lm")
    _check(model, settings)
    assert isinstance(settings.input, str)
    if records.is_ours(settings.input):
        return _scores(model, _held_out(model, settings.input, settings), settings)
    with tempfile.TemporaryDirectory(prefix="bert_zoo_") as folder:
        return _scores(model, _written(model, Path(folder, "examples.tfrecord"), settings), settings)


def _check(model: LoadedModel, settings: EvaluateSettings) -> None:
    allowed = {*_FLAGS, *(field.name for field in dataclasses.fields(LoadSettings))} - {"long_text"}
    for field in dataclasses.fields(settings):
        if field.name not in allowed and getattr(settings, field.name) is not field.default:
            raise UserError(f"--{field.name} does not go with --masked_lm, which scores a model on a corpus.")
    if not isinstance(settings.input, str):
        raise UserError(f"{settings.input}: a corpus must be in files.")
    if not model.stored.has("masked_lm"):
        raise UserError(
            f"{model.source}: it has no masked-LM head. Give a pre-trained model, and not one that was fine-tuned."
        )


def _open_corpus(settings: EvaluateSettings) -> list[CorpusFile]:
    options = reading.Options(settings.encoding, settings.text_column, settings.sheet)
    return reading.open_files(reading.corpus_files(str(settings.input)), options)


def _held_out(model: LoadedModel, source: str, settings: EvaluateSettings) -> Records:
    """A folder of `data`, with the part that `pretrain` scores as its `held_out`."""
    found = records.open_ours(source)
    tokenizer_files.check_same(found.tokenizer, source, model.card.tokenizer, model.source)
    if settings.max_length not in (None, found.max_length):
        raise UserError(f"--max_length={settings.max_length}, but {source} was made at length {found.max_length}.")
    model.backbone.check_length(found.max_length, source)
    log.info("%s: scoring %s.", source, "its held-out part" if found.held_out else "all of it, as none is held out")
    return dataclasses.replace(found, held_out=found.held_out or found.train)


def _written(model: LoadedModel, path: Path, settings: EvaluateSettings) -> Records:
    """Cuts the corpus into runs of whole sentences that fit the model, and stores them at `path`."""
    tokenizer, unused_chance = model.card.tokenizer, random.Random(0)
    sentences = reading.documents(_open_corpus(settings), split_sentences=None, limit=sharding.longest_document())
    examples = (
        example
        for document in documents.tokenize(sentences, tokenizer.lists)
        for example in documents.single_texts(document, model.max_length, short_seq_prob=0, rng=unused_chance)
    )
    count = records.write_shard(path, examples, tokenizer)["examples"]
    if not count:
        raise UserError(f"{settings.input}: the corpus is empty.")
    return Records([], records.blocks_of(path, count), model.max_length, tokenizer, fingerprint="", pairs=False)


def _scores(model: LoadedModel, examples: Records, settings: EvaluateSettings) -> dict[str, Any]:
    with strategy.precision(settings.precision):
        pretrainer = Pretrainer(model.backbone, next_sentence=False)
    model.stored.load_into(pretrainer.masked_lm, "masked_lm/")
    count = sum(block.records for block in examples.held_out)
    log.info("Scoring %s examples of up to %d tokens.", f"{count:,}", examples.max_length)

    # Each masked token has a logit for the whole vocabulary, so longer examples go in fewer at a time.
    rows_in_call = max(
        1, settings.batch_size * defaults.USUAL_LENGTH // max(examples.max_length, defaults.USUAL_LENGTH)
    )
    pieces = math.ceil(_ROWS_MASKED_TOGETHER / rows_in_call)
    masked = batches.evaluation_batches(
        examples, examples.held_out, _ROWS_MASKED_TOGETHER, defaults.MASK_RATE, limit=count, pieces=pieces
    )
    scores = pretraining_scores.evaluator(pretrainer.test_step, masked)()
    loss = scores["masked_lm_loss"]
    return {
        "examples": count,
        "masked_lm_loss": loss,
        "perplexity": math.exp(min(loss, math.log(sys.float_info.max) - 1)),
        "masked_lm_accuracy": scores["masked_lm_accuracy"],
    }
