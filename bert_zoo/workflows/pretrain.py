"""`pretrain`: trains an encoder on records with the masked-LM and next-sentence losses."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import NoReturn

import tensorflow as tf

from bert_zoo.console import log
from bert_zoo.corpus import google_records
from bert_zoo.corpus import records as our_records
from bert_zoo.corpus.batches import Stream
from bert_zoo.corpus.records import RecordRange, Records
from bert_zoo.devices import strategy as strategies
from bert_zoo.errors import UserError
from bert_zoo.model import Model
from bert_zoo.models.pretrainer import Pretrainer
from bert_zoo.runs import record
from bert_zoo.runs.output_folder import Output
from bert_zoo.settings import defaults
from bert_zoo.settings.commands import PretrainSettings, TrainingSettings
from bert_zoo.settings.resumable import Default
from bert_zoo.store.stored_model import ModelCard
from bert_zoo.tokenization import tokenizer_files
from bert_zoo.training import acceleration, loop, pretraining_scores
from bert_zoo.training import run as training_run
from bert_zoo.training.muon import Muon
from bert_zoo.training.optimizer import BertAdam
from bert_zoo.training.starting_point import StartingPoint, open_start

_OPTIMIZERS = {"adam": BertAdam, "muon": Muon}


def run(settings: PretrainSettings) -> Model:
    train_stage(settings, strategies.create(settings))
    training_run.free_memory()
    return Model(settings.output)


def train_stage(settings: PretrainSettings, strategy: tf.distribute.Strategy) -> None:
    """Trains or resumes the run in `settings.output`."""
    training = build(record.resume(settings, "pretrain"), strategy)
    output = training.claim("pretrain")
    if training.plan.evaluate:
        training, output = _showing_gain(training, output, training.plan.evaluate)
    training_run.fit(training, output)


def _showing_gain(
    training: training_run.Training, output: Output, evaluate: pretraining_scores.Evaluate
) -> tuple[training_run.Training, Output]:
    """Scores the starting weights, and makes the run end by comparing its last scores with those.

    They are noted in run.json, so a run that resumes scores them again only if it is to score other text.
    """
    assert isinstance(training.settings, PretrainSettings)
    assert output.record is not None
    scored_on = {"eval_data": training.settings.eval_data, "max_eval_steps": training.settings.max_eval_steps}
    noted = output.notes.get("step_0", {})
    gain = pretraining_scores.Gain(evaluate, noted.get("scores") if noted.get("scored_on") == scored_on else None)
    notes = output.notes | {"step_0": {"scored_on": scored_on, "scores": gain.first}}
    scored_plan = dataclasses.replace(training.plan, evaluate=gain.evaluate)
    return (
        dataclasses.replace(training, plan=scored_plan, report=lambda folder: gain.report(scored_plan.steps)),
        dataclasses.replace(output, record=dataclasses.replace(output.record, notes=notes)),
    )


def build(settings: PretrainSettings, strategy: tf.distribute.Strategy) -> training_run.Training:
    """Checks the records, fills in the defaults, and builds the model."""
    check_batch(settings, strategy)
    sources = _sources(settings)
    start = _open_start(settings, sources[0])
    corpora = [_open_records(source, start, settings) for source in sources]
    _check_records(corpora, sources, settings)
    records = corpora[0]  # all are of one form
    eval_records, eval_blocks = _evaluation_records(corpora, start, settings)
    settings = acceleration.resolve(settings, start, strategy).with_defaults(
        learning_rate=defaults.pretraining_rate(settings.optimizer, start.card.encoder.hidden_size),
        warmup_steps=defaults.warmup_steps(settings.steps),
        masked_lm_prob=Default(defaults.MASK_RATE),
        next_sentence=Default(records.pairs),
        lower_case=Default(start.card.tokenizer.lower_case),
    )
    mask_rate = eval_mask_rate = float(settings.masked_lm_prob or 0)
    if settings.training_mask_rate and settings.was_chosen("masked_lm_prob"):
        mask_rate = settings.training_mask_rate
    next_sentence = bool(settings.next_sentence)
    if next_sentence and not eval_records.pairs:
        raise UserError(f"{settings.eval_data}: it has no sentence pairs, but {settings.data} has.")

    model = start.build(lambda backbone: Pretrainer(backbone, next_sentence, settings.dropout), settings, strategy)
    model.backbone.check_length(records.max_length, settings.data)
    model.backbone.check_length(eval_records.max_length, str(settings.eval_data))
    stream = Stream(corpora, settings.batch_size, mask_rate, settings.seed, settings.shuffle, settings.weights)
    if settings.weights:
        _describe_mixture(stream, corpora, sources, settings)

    evaluate = None
    if eval_blocks:
        evaluate = pretraining_scores.on_held_out(model, eval_records, eval_blocks, eval_mask_rate, settings, strategy)
    else:
        log.info("%s has no held-out part; --eval_data names records to evaluate on.", settings.data)
    training_plan = dataclasses.replace(
        plan(stream, records, settings.steps, mask_rate), evaluate=evaluate, eval_steps=settings.checkpoint_steps
    )
    card = _card(start, records.max_length)
    optimizer = functools.partial(_OPTIMIZERS[settings.optimizer], betas=(settings.adam_beta1, settings.adam_beta2))
    shards = {block.path for corpus in (*corpora, eval_records) for block in corpus.train}
    return training_run.Training(
        model,
        card,
        settings,
        strategy,
        training_plan,
        settings.warmup_steps or 0,
        optimizer,
        fingerprints=start.fingerprints | {"data_sha256": ",".join(corpus.fingerprint for corpus in corpora)},
        inputs=(settings.model, settings.vocab, settings.eval_data, *sources, *shards),
    )


def plan(stream: Stream, records: Records, steps: int, mask_rate: float) -> loop.TrainingPlan:
    """The plan of a pre-training run, with no evaluation."""
    return loop.TrainingPlan(
        title="Pre-training",
        steps=steps,
        batches=stream,
        length=records.max_length,
        predictions=records.most_targets(mask_rate),
        damaged=stream.damaged,
    )


def check_batch(settings: TrainingSettings, strategy: tf.distribute.Strategy) -> None:
    """Pre-training has no filler rows, so its batch must divide evenly among all micro-batches."""
    micro_batches = strategy.num_replicas_in_sync * settings.accumulation
    if settings.batch_size % micro_batches:
        raise UserError(
            f"The batch of {settings.batch_size} is global, so it must be a multiple of {micro_batches}: "
            "the number of devices, times --accumulation."
        )


def _sources(settings: PretrainSettings) -> list[str]:
    """The corpora of `--data`. Globs of Google's records are all one corpus, unless each has a weight."""
    listed = settings.data.split(",")
    if not settings.weights:
        return listed if all(map(our_records.is_ours, listed)) else [settings.data]
    if len(settings.weights) != len(listed) or min(settings.weights) <= 0 or not settings.shuffle:
        raise UserError(f"--weights needs a number above 0 for each of the {len(listed)} in --data, and --shuffle.")
    return listed


def _open_start(settings: PretrainSettings, first_source: str) -> StartingPoint:
    if our_records.is_ours(first_source):
        tokenizer = our_records.open_ours(first_source).tokenizer
        return open_start(settings, lambda: tokenizer, offered=tokenizer)

    def no_vocabulary() -> NoReturn:
        raise UserError(f"{settings.data}: Google's records do not carry their vocabulary. Pass --vocab or --model.")

    google_records.find_files(first_source)  # a wrong path should not cost a download
    return open_start(settings, no_vocabulary)


def _open_records(source: str, start: StartingPoint, settings: PretrainSettings) -> Records:
    """Opens records of either format, and checks that they were made with the model's tokenizer."""
    tokenizer = start.card.tokenizer
    tokenizer_source = settings.model or settings.vocab or settings.data
    if not our_records.is_ours(source):
        return google_records.open_files(google_records.find_files(source), tokenizer, tokenizer_source)
    records = our_records.open_ours(source)
    tokenizer_files.check_same(records.tokenizer, source, tokenizer, tokenizer_source)
    return records


def _check_records(corpora: Sequence[Records], sources: Sequence[str], settings: PretrainSettings) -> None:
    first = corpora[0]
    for source, corpus in zip(sources, corpora, strict=True):
        if corpus.form() != first.form():
            raise UserError(f"{source} holds {corpus.form()}, but {sources[0]} holds {first.form()}. Make them alike.")
    if settings.max_length not in (None, first.max_length):
        raise UserError(
            f"--max_length={settings.max_length}, but {settings.data} was made at length {first.max_length}. "
            "Leave the flag out, or make the data again."
        )
    if "masked_lm_prob" in settings.given and first.predictions is not None:
        raise UserError(f"--masked_lm_prob has no effect on {settings.data}, whose records are already masked.")
    if settings.next_sentence and not first.pairs:
        raise UserError(f"--next_sentence needs pairs, but {settings.data} was made with --nonext_sentence.")


def _evaluation_records(
    corpora: Sequence[Records], start: StartingPoint, settings: PretrainSettings
) -> tuple[Records, list[RecordRange]]:
    """The records to evaluate on, and which of their blocks. There may be no blocks."""
    if not settings.eval_data:
        return corpora[0], [block for corpus in corpora for block in corpus.held_out]
    records = _open_records(settings.eval_data, start, settings)
    return records, records.held_out or records.train


def _describe_mixture(
    stream: Stream, corpora: Sequence[Records], sources: Sequence[str], settings: PretrainSettings
) -> None:
    for source, corpus, count in zip(sources, corpora, stream.counts, strict=True):
        share = count / sum(stream.counts)
        passes = share * settings.steps * settings.batch_size / sum(block.records for block in corpus.train)
        log.info("%s: %.1f%% of the examples, which is %.2f passes over it.", source, 100 * share, passes)


def _card(start: StartingPoint, records_length: int) -> ModelCard:
    """Positions past the records' length stay untrained, unless the starting model had trained them."""
    if start.stored is None:
        return dataclasses.replace(start.card, max_length=records_length)
    trained_length = start.stored.card.max_length  # None stands for all of its positions
    max_length = None if trained_length is None else max(trained_length, records_length)
    return dataclasses.replace(start.card, max_length=max_length)
