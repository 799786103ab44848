"""Which of LM-BFF's mistakes SFLM corrects, by how like the labelled rows they are."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bert_zoo.inputs import batching
from bert_zoo.inputs.examples import Example
from bert_zoo.models.embedder import SentenceEmbedder
from bert_zoo.workflows.scoring import Runner
from sflm_tf import results
from sflm_tf.plan import Plan

BINS = 5


def corrections(similarity: np.ndarray, corrected: np.ndarray) -> list[dict[str, int]]:
    """Cuts the mistakes into bins of equal size, least similar first, and counts the corrected ones in each."""
    parts = np.array_split(np.argsort(similarity, kind="stable"), BINS)
    return [{"mistakes": len(part), "corrected": int(corrected[part].sum())} for part in parts]


def analyse(plan: Plan, kept: results.Results, embedder: SentenceEmbedder) -> list[dict[str, Any]]:
    """One entry for each SFLM run that has an LM-BFF run on the same split."""
    runner = Runner(embedder)

    def embed(examples: Sequence[Example]) -> np.ndarray:
        return runner({"token_ids": embedder.token_ids(batching.text_columns(examples))}, 64)

    found = []
    for cell in (cell for cell in plan.cells if cell.method == "sflm"):
        same = {"task": cell.task, "seed": cell.seed}
        ours = results.find(kept, method="sflm", variant=cell.variant, **same)
        theirs = [r for r in results.find(kept, method="lmbff", **same) if r["variant"].items() <= cell.variant.items()]
        if not (ours and theirs and "correct" in ours[0]):
            continue
        rows = next(iter(plan.scored(cell).values())).examples
        before, after = (_correct(one[0], len(rows)) for one in (theirs, ours))
        train = plan.data(cell, plan.run_settings(cell, ours[0]["chosen"], "")).train
        if train and len(mistakes := np.flatnonzero(~before)):
            similarity = embed([rows[index] for index in mistakes.tolist()]) @ embed(train.examples).mean(axis=0)
            found.append(same | {"variant": cell.variant, "bins": corrections(similarity, after[mistakes])})
    return found


def _correct(run: dict[str, Any], rows: int) -> np.ndarray:
    return np.unpackbits(np.frombuffer(bytes.fromhex(run["correct"]), np.uint8), count=rows).astype(bool)
