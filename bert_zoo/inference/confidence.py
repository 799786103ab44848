"""`--threshold` and `--top_k`: what a classifier's answers leave out, in Python and in an export."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from bert_zoo.errors import UserError
from bert_zoo.kinds.base import Answer, Kind, Tensors


def check(kind: Kind, **flags: Any) -> None:
    """Refuses any of the `flags` that is given, unless the model gives each row one class."""
    for name, value in flags.items():
        if value is not None and not kind.has_confidence:
            raise UserError(f"--{name} needs a model that gives each row one class, but this one gives {kind.gives}.")


def likeliest(outputs: Tensors, top_k: int) -> Tensors:
    """A classifier's `label` [B], and its `top_k` likeliest `classes` with their `probabilities`, both [B, top_k]."""
    probabilities = outputs["probabilities"]
    best = tf.math.top_k(probabilities, tf.minimum(top_k, tf.shape(probabilities)[1]))
    return {"label": outputs["label"], "classes": best.indices, "probabilities": best.values}


def marked(answer: Answer, threshold: float | None) -> Answer:
    """The answer, with `abstained` if there is a threshold."""
    return answer if threshold is None else answer | {"abstained": answer["confidence"] < threshold}


def by_rank(answer: Answer) -> Answer:
    """An answer that `top_k` has limited, with keys that are the same for every row, as a table needs."""
    ranked = {key: value for key, value in answer.items() if key != "probabilities"}
    for rank, (label, probability) in enumerate(answer["probabilities"].items(), 1):
        ranked |= {f"top_{rank}": label, f"top_{rank}_probability": probability}
    return ranked


def served_confidence(outputs: Tensors, threshold: float) -> Tensors:
    """What an export with a threshold adds to its outputs: `confidence` and `abstained`, both [B]."""
    confidence = tf.reduce_max(outputs["probabilities"], axis=1)
    return {"confidence": confidence, "abstained": tf.cast(confidence, tf.float64) < threshold}


def served_likeliest(outputs: Tensors, top_k: int, labels: Sequence[str]) -> Tensors:
    """What an export with `top_k` has in place of `probabilities`: `top_labels` and `top_probabilities`, [B, top_k]."""
    best = likeliest(outputs, top_k)
    return {"top_labels": tf.gather(tf.constant(labels), best["classes"]), "top_probabilities": best["probabilities"]}
