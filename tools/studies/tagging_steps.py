"""Our tagger's training beside that of `transformers`, step by step."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
import torch
import transformers

from bert_zoo.corpus.batches import WorkerSlice
from bert_zoo.kinds.base import TrainingRows
from bert_zoo.layers.base import stored_weights
from bert_zoo.models.tagger import NO_TAG
from bert_zoo.settings import schema
from bert_zoo.settings.commands import FinetuneSettings
from bert_zoo.store import loading
from bert_zoo.store.stored_model import StoredModel
from bert_zoo.training.optimizer import BertAdam, Schedule
from bert_zoo.training.run import Training
from bert_zoo.workflows import finetune
from tools.studies import pytorch_tagger, pytorch_training
from tools.studies.pytorch_tagger import IGNORED, Collator, Sentence

_NO_DROPOUT = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}


class _ScheduleOfTransformers(Schedule):
    """It falls from the peak once the warm-up is over. Google's joins a line that has fallen since step 0."""

    def __call__(self, step: Any) -> tf.Tensor:
        steps_done = tf.cast(step, tf.float32)
        falling = (self.total - steps_done) / (self.total - self.warmup)
        return self.peak * tf.where(steps_done < self.warmup, steps_done / max(1, self.warmup), falling)


def _build(**flags: Any) -> Training:
    """A run of `finetune --tagging` on all the rows. It needs no folder."""
    fixed = {"tagging": True, "dev_fraction": 0, "precision": "float32", "output": "unused"}
    settings = schema.resolve(FinetuneSettings, flags | fixed)
    return finetune.build(settings, tf.distribute.get_strategy(), finetune.read(settings))


def _as_in_pytorch(training: Training, rows: Any) -> Training:
    """The run with the peer's schedule and tags, which are all that differs. `rows` is its batch of all sentences."""

    def optimizer(schedule: Schedule) -> BertAdam:
        return training.optimizer(_ScheduleOfTransformers(**schedule.get_config()))

    batch, settings = our_batch(rows), training.settings
    ragged = {name: tf.ragged.boolean_mask(batch[name], batch["padding_mask"]) for name in batch}
    del ragged["padding_mask"]
    batches = TrainingRows(ragged).batches(settings.batch_size, settings.seed, shuffle=False)
    return dataclasses.replace(training, plan=dataclasses.replace(training.plan, batches=batches), optimizer=optimizer)


def our_batch(batch: Any) -> dict[str, tf.Tensor]:
    """A batch of the `Collator` under our names."""
    ids, tags = batch["input_ids"].numpy(), batch["labels"].numpy()
    return {
        "token_ids": tf.constant(ids, tf.int32),
        "segment_ids": tf.zeros(ids.shape, tf.int32),
        "padding_mask": tf.constant(batch["attention_mask"].numpy() == 1),
        "token_tags": tf.constant(np.where(tags == IGNORED, NO_TAG, tags), tf.int32),
    }


def train(training: Training) -> list[float]:
    """Takes all the run's steps, and returns each one's loss."""
    take_steps = training.new_loop().trace(training.plan)
    return [take_steps(1, False)["loss"] for _ in range(training.plan.steps)]


def pytorch_model(source: str, tag_names: Sequence[str], **config: Any) -> Any:
    return transformers.AutoModelForTokenClassification.from_pretrained(
        source, id2label=dict(enumerate(tag_names)), **config
    )


def opened(model: Any, tokenizer: Any, folder: Path) -> StoredModel:
    """A PyTorch model as we read it from `folder`."""
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return loading.open_model(str(folder))


def compare_batches(training: Training, sentences: Sequence[Sentence], collate: Collator) -> dict[str, int]:
    """Counts where one pass of an unshuffled run differs from PyTorch's rows. No sentence may need two windows."""

    def our_rows() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for batch in training.plan.batches(0, WorkerSlice()).as_numpy_iterator():
            for ids, tags, is_token in zip(batch["token_ids"], batch["token_tags"], batch["padding_mask"], strict=True):
                yield ids[is_token], tags[is_token]

    counts = dict.fromkeys(("other_tokens", "same_tags", "other_tags", "tags_only_ours", "tags_only_theirs"), 0)
    for sentence, (ids, tags) in zip(sentences, our_rows(), strict=False):
        row = collate([sentence])
        if row["input_ids"][0].tolist() != ids.tolist():
            counts["other_tokens"] += 1
            continue
        their_tags = row["labels"][0].numpy()
        ours, theirs = tags != NO_TAG, their_tags != IGNORED
        counts["same_tags"] += int(np.sum(ours & (tags == their_tags)))
        counts["other_tags"] += int(np.sum(ours & theirs & (tags != their_tags)))
        counts["tags_only_ours"] += int(np.sum(ours & ~theirs))
        counts["tags_only_theirs"] += int(np.sum(theirs & ~ours))
    return counts


def side_by_side(
    source: str,
    file: str,
    collate: Collator,
    work: Path,
    steps: int,
    batch_size: int,
    learning_rate: float,
    head_rate: float,
) -> dict[str, Any]:
    """Trains both sides with AdamW, from the same weights, on the same rows in order, and without dropout.

    Returns:
        How the `batches` of our own recipe differ; the largest gap between the two losses of any step; the largest
        gap between any two weights at the end; and, for scale, the largest change that training made to a weight.
    """
    sentences = pytorch_tagger.read(file)
    peer = pytorch_model(source, collate.tag_names, **_NO_DROPOUT)
    before = opened(peer, collate.tokenizer, work / "before").arrays()
    rates = {"learning_rate": learning_rate, "head_learning_rate": head_rate}
    recipe = {"steps": steps, "batch_size": batch_size, **rates}
    length = peer.config.max_position_embeddings
    training = _build(model=work / "before", train=file, shuffle=False, max_length=length, **recipe)
    batches = compare_batches(training, sentences, collate)

    our_losses = train(_as_in_pytorch(training, collate(sentences)))
    in_order = list(itertools.islice(itertools.cycle(sentences), steps * batch_size))
    loader = torch.utils.data.DataLoader(in_order, batch_size, collate_fn=collate)
    their_losses = pytorch_training.train(peer, loader, steps, learning_rate, head_rate)
    theirs, ours = opened(peer, collate.tokenizer, work / "after").arrays(), stored_weights(training.model)
    return {
        "batches": batches,
        "loss_gap": float(np.abs(np.subtract(our_losses, their_losses)).max()),
        "weight_gap": max(float(np.abs(ours[name].numpy() - theirs[name]).max()) for name in theirs),
        "weight_change": max(float(np.abs(before[name] - theirs[name]).max()) for name in theirs),
    }
