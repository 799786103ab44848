"""Which of LM-BFF's mistakes SFLM corrects, by how similar their texts are to the labelled rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bert_zoo.formatting import batching
from bert_zoo.inference.runner import Runner
from bert_zoo.inputs.examples import Example
from bert_zoo.models.embedder import SentenceEmbedder
from sflm_tf.experiments import results
from sflm_tf.experiments.plan import Cell, ExperimentPlan
from sflm_tf.experiments.results import Results, Run

_BINS = 5
_BATCH_SIZE = 64


def analyse(plan: ExperimentPlan, finished: Results, embedder: SentenceEmbedder) -> list[dict[str, Any]]:
    """The `bins` of results.json: an entry for each SFLM run that has an LM-BFF run on the same split."""
    runner = Runner(embedder)

    def embed(examples: Sequence[Example]) -> np.ndarray:
        return runner({"token_ids": embedder.token_ids(batching.text_columns(examples))}, _BATCH_SIZE)

    analyses = []
    for cell in plan.cells:
        if cell.method != "sflm":
            continue
        sflm_run, lmbff_run = results.run_of(finished, cell), _baseline_run(finished, cell)
        if sflm_run is None or lmbff_run is None or "correct" not in sflm_run:  # a regression has no mistakes to count
            continue
        scored = next(iter(plan.rows_to_score(cell).values())).examples
        mistakes = np.flatnonzero(~results.unpack_correct(lmbff_run["correct"], len(scored)))
        train = plan.data(cell, plan.run_settings(cell, sflm_run["chosen"])).train
        if train is None or not len(mistakes):
            continue
        similarity = embed([scored[row] for row in mistakes.tolist()]) @ embed(train.examples).mean(axis=0)
        corrected = results.unpack_correct(sflm_run["correct"], len(scored))[mistakes]
        bins = corrections(similarity, corrected)
        analyses.append({"task": cell.task, "seed": cell.seed, "variant": cell.variant, "bins": bins})
    return analyses


def corrections(similarity: np.ndarray, corrected: np.ndarray) -> list[dict[str, int]]:
    """Cuts the mistakes into bins of equal size, least similar first, and counts the corrected ones in each."""
    bins = np.array_split(np.argsort(similarity, kind="stable"), _BINS)
    return [{"mistakes": len(rows), "corrected": int(corrected[rows].sum())} for rows in bins]


def _baseline_run(finished: Results, cell: Cell) -> Run | None:
    """LM-BFF's run on the cell's split. Its variant lacks the swept settings that only SFLM uses."""
    for run in finished["runs"]:
        is_baseline = (run["method"], run["task"], run["seed"]) == ("lmbff", cell.task, cell.seed)
        if is_baseline and run["variant"].items() <= cell.variant.items():
            return run
    return None
