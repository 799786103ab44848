"""A run of `transformers` on one task, in bfloat16, with its own tokenizer and the usual AdamW."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import transformers

from tools.studies import pytorch_training
from tools.studies.benchmark import pytorch_heads
from tools.studies.benchmark.job import Job
from tools.studies.benchmark.pytorch_heads import Feature, Head

_TOKENS_TOGETHER = 768  # about as many as a micro-batch has


def scores(job: Job, seed: int) -> dict[str, float]:
    """The dev scores at the last step, under the names that `benchmark` gives them."""
    torch.manual_seed(seed)
    # The Chinese vocabulary has no capitals, though its tokenizer's settings would keep them.
    tokenizer = transformers.AutoTokenizer.from_pretrained(job.model, do_lower_case=not job.model.endswith("-cased"))
    head = pytorch_heads.of_task(job.task.task, tokenizer)
    model = head.model(job.model)
    features, recipe = head.features(job.rows("train")), job.recipe
    loader = torch.utils.data.DataLoader(features, recipe["batch_size"], shuffle=True, collate_fn=list)
    steps = round(recipe["epochs"] * len(loader))
    backward = functools.partial(in_micro_batches, head)
    pytorch_training.train(model, loader, steps, recipe["learning_rate"], backward=backward)

    found: dict[str, float] = {}
    for split in job.task.scored_splits:
        rows = job.rows(split)
        of_split = head.scores(_logits(head, model, head.features(rows)), rows, job.task.counted_metrics)
        found |= {job.task.score_name(metric, split): score for metric, score in of_split.items()}
    return found


def in_micro_batches(head: Head, model: Any, features: Sequence[Feature]) -> float:
    """Adds the gradients of a batch, with less padding and less memory than one pass would take. Gives its loss."""
    total = 0.0
    for numbers in _by_length(features):
        with torch.autocast("cpu", torch.bfloat16):
            loss = model(**head.batch([features[number] for number in numbers])).loss * len(numbers) / len(features)
        loss.backward()
        total += loss.item()
    return total


def _logits(head: Head, model: Any, features: Sequence[Feature]) -> list[np.ndarray]:
    by_number: dict[int, np.ndarray] = {}
    with torch.no_grad(), torch.autocast("cpu", torch.bfloat16):
        for numbers in _by_length(features):
            outputs = model(**head.batch([features[number] for number in numbers]))
            by_number |= zip(numbers, head.logits(outputs).float().numpy(), strict=True)
    return [by_number[number] for number in range(len(features))]


def _by_length(features: Sequence[Feature]) -> list[np.ndarray]:
    """The features' numbers, in equal groups of similar lengths."""
    tokens = np.array([np.hstack(feature["input_ids"]).size for feature in features])
    groups = min(len(features), math.ceil(tokens.sum() / _TOKENS_TOGETHER))
    return np.array_split(np.argsort(tokens), groups)
