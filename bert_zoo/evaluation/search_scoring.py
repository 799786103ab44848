"""`evaluate --retrieval` and `evaluate --ranking`."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from bert_zoo import console
from bert_zoo.console import log
from bert_zoo.errors import UserError
from bert_zoo.inference import search
from bert_zoo.inference.usable_model import UsableModel
from bert_zoo.inputs.examples import Example
from bert_zoo.inputs.search import reading
from bert_zoo.inputs.search.judged import Judged
from bert_zoo.metrics import ranking
from bert_zoo.settings.commands import EvaluateSettings
from bert_zoo.store import prompts

_FLAGS_FOR_LABELS = (
    *("task", "per_class", "errors", "report"),
    *("baseline", "changes", "out_of_scope", "threshold", "wanted_accuracy"),
)


def is_asked_for(model: UsableModel, settings: EvaluateSettings) -> bool:
    """Whether a flag asks for the scores of a search, or the model was trained for one."""
    if settings.retrieval or settings.ranking or (model.card.metrics == ranking.METRICS and not settings.task):
        return True
    if settings.corpus is not None:
        raise UserError("--corpus goes with --retrieval.")
    prompts.refuse_for_search(settings)
    return False


def evaluate(model: UsableModel, settings: EvaluateSettings) -> dict[str, Any]:
    """The number of queries that were scored, as `examples`, and each of `ranking.METRICS`."""
    is_ranking = settings.ranking or (model.has_task_head and not settings.retrieval)
    _check(model, settings, is_ranking)
    assert settings.input is not None
    data = reading.read(settings.input, settings, settings.split or "test")
    if settings.corpus is not None:
        data = reading.with_corpus(data, settings.corpus, settings)
    if is_ranking and not data.has_negatives:
        raise UserError(
            f"{data.path}: no query has passages of different relevance, so any order would be right. "
            "Add a column `label` or `negative`, or score an embedding model with --retrieval."
        )
    scores = _ranking(model, data, settings) if is_ranking else _retrieval(model, data, settings)
    return {"examples": len(data.examples), **scores}


def _check(model: UsableModel, settings: EvaluateSettings, is_ranking: bool) -> None:
    if settings.retrieval and settings.ranking:
        raise UserError("--ranking contradicts --retrieval.")
    for name in _FLAGS_FOR_LABELS:
        value = getattr(settings, name)
        if value is not None and value is not False:  # a threshold of 0 equals False, but is given
            raise UserError(f"--{name} does not go with {'--ranking' if is_ranking else '--retrieval'}.")
    if is_ranking and settings.corpus is not None:
        raise UserError("--corpus goes with --retrieval. --ranking orders each query's own passages.")
    if settings.split and settings.input is not None and not reading.has_splits(settings.input):
        raise UserError("--split goes with --task or with a BEIR folder.")
    if not model.has_task_head:
        return
    source, gives = model.source, model.predictor.kind.gives
    if not is_ranking:
        raise UserError(
            f"{source}: it gives {gives}, but --retrieval needs an embedding model. A reranker takes --ranking."
        )
    if model.predictor.kind.served_outputs != ("score",):
        raise UserError(f"{source}: it gives {gives}, but --ranking needs one score for a pair, or an embedding model.")
    prompts.refuse_for_search(settings)


def _retrieval(model: UsableModel, data: Judged, settings: EvaluateSettings) -> dict[str, float]:
    names = [name for name, _ in data.corpus()]
    log.info("Searching %s passages.", f"{len(names):,}")
    queries, passages = _vectors(model, data, (text for _, text in data.corpus()), len(names), settings)
    return search.retrieval_scores(data.examples, queries, names, passages)


def _ranking(model: UsableModel, data: Judged, settings: EvaluateSettings) -> dict[str, float]:
    if model.has_task_head:
        outputs = model.predictor_for(2, data.path).outputs(search.pairs(data), data.path, settings.batch_size)
        # A sigmoid would round large logits to ties.
        return search.ranking_scores(data.examples, outputs.get("logits", outputs["score"]).ravel())
    names = dict.fromkeys(name for query in data.examples for name in query.grades)
    queries, passages = _vectors(model, data, map(data.passages.__getitem__, names), len(names), settings)
    by_name = dict(zip(names, passages, strict=True))
    scores = [
        by_name[name] @ vector for query, vector in zip(data.examples, queries, strict=True) for name in query.grades
    ]
    return search.ranking_scores(data.examples, np.array(scores))


def _vectors(
    model: UsableModel, data: Judged, passages: Iterable[str], passage_count: int, settings: EvaluateSettings
) -> tuple[np.ndarray, np.ndarray]:
    """The matrices of the queries and of the `passages`, each embedded with its side's prompt."""
    embedder, prefixes = model.embedder(), model.search_prompts(settings)

    def matrix(title: str, texts: Iterable[str], count: int, prefix: str) -> np.ndarray:
        examples = (Example((text,)) for text in texts)
        vectors = embedder.embed(examples, 1, settings.batch_size, f"{data.path} ({title.lower()})", prefix)
        return search.comparable(
            search.as_matrix(console.counting(title, vectors, count), count, embedder.width), model.similarity
        )

    queries = matrix("Queries", (query.texts[0] for query in data.examples), len(data.examples), prefixes.query)
    return queries, matrix("Passages", passages, passage_count, prefixes.passage)
