"""Keeps false negatives out of the judgements, and mines true ones."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import scipy.sparse

from bert_zoo.console import log
from bert_zoo.inputs import duplicates
from bert_zoo.inputs.examples import Example
from bert_zoo.inputs.search.judged import Judged, Query
from bert_zoo.tokenization.tokenizer import Tokenizer

_K1, _B = 1.2, 0.75  # BM25's usual constants
_MOST_PASSAGES_A_TOKEN = 10_000  # a commoner token says little, and would make the search quadratic
_BLOCK = 256  # texts


def without_duplicates(data: Judged, tokenizer: Tokenizer) -> Judged:
    """Merges the queries, and the passages, that the model cannot tell apart. A pair keeps its highest grade."""
    passage_keys = duplicates.by_tokens(tokenizer, [Example((text,)) for text in data.passages.values()])
    first_names: dict[object, str] = {}
    merged_name = {
        name: first_names.setdefault(key, name) for name, key in zip(data.passages, passage_keys, strict=True)
    }
    queries: dict[object, Query] = {}
    for key, query in zip(duplicates.by_tokens(tokenizer, data.examples), data.examples, strict=True):
        grades = dict(queries[key].grades) if key in queries else {}
        for name, grade in query.grades.items():
            grades[merged_name[name]] = max(grade, grades.get(merged_name[name], grade))
        queries[key] = queries.get(key, query)._replace(grades=grades)
    passages = {name: data.passages[name] for name in first_names.values()}
    return dataclasses.replace(data, examples=list(queries.values()), passages=passages)


def with_mined(
    data: Judged, tokenizer: Tokenizer, lacks_negatives: Callable[[Query], bool], hard: int, easy: int = 0
) -> Judged:
    """Gives passages of grade 0 to the queries that lack them. None has been judged for its query.

    Args:
        data: The queries, and the passages to choose from.
        tokenizer: Gives the tokens that are matched.
        lacks_negatives: Which queries get any.
        hard: How many of BM25's best matches each gets, as in DPR (Karpukhin et al. 2020).
        easy: How many random passages it gets too. Without them, a reranker learns that shared words are a bad sign.
    """
    numbers = [number for number, query in enumerate(data.examples) if lacks_negatives(query)]
    if not numbers:
        return data
    log.info("%s: mining negatives for the %s queries that have none.", data.path, f"{len(numbers):,}")
    names, queries, chance = list(data.passages), list(data.examples), np.random.default_rng(0)
    matches = _best_matches(tokenizer, [queries[number].texts[0] for number in numbers], list(data.passages.values()))
    for number, best in zip(numbers, matches, strict=True):
        grades = dict(queries[number].grades)
        wanted = len(grades) + hard + easy
        random_ones = chance.choice(len(names), min(len(names), wanted), replace=False)
        unjudged_best = (place for place in best if names[place] not in queries[number].grades)
        for place in itertools.chain(itertools.islice(unjudged_best, hard), random_ones):
            if len(grades) < wanted:
                grades.setdefault(names[place], 0.0)
        queries[number] = queries[number]._replace(grades=grades)
    return dataclasses.replace(data, examples=queries)


def _best_matches(tokenizer: Tokenizer, queries: Sequence[str], passages: Sequence[str]) -> Iterator[np.ndarray]:
    """For each query, the numbers of the passages that share a token with it, the best by BM25 first."""
    weights = _bm25_weights(_token_counts(tokenizer, passages)).T.tocsr()  # [tokens, passages]
    for start in range(0, len(queries), _BLOCK):
        scores = _token_counts(tokenizer, queries[start : start + _BLOCK]) @ weights
        for first, limit in itertools.pairwise(scores.indptr):
            yield scores.indices[first:limit][np.argsort(-scores.data[first:limit], kind="stable")]


def _token_counts(tokenizer: Tokenizer, texts: Sequence[str]) -> scipy.sparse.csr_array:
    """[texts, tokens]."""
    blocks = []
    for start in range(0, len(texts), _BLOCK):
        ids = tokenizer(list(texts[start : start + _BLOCK]))
        entries = np.ones(len(ids.values), np.float32), (ids.value_rowids().numpy(), ids.values.numpy())
        blocks.append(scipy.sparse.csr_array(entries, shape=(int(ids.nrows()), tokenizer.size)))
    return scipy.sparse.csr_array(scipy.sparse.vstack(blocks))


def _bm25_weights(counts: scipy.sparse.csr_array) -> scipy.sparse.csr_array:
    """What each token of a query adds to each passage's score, [passages, tokens]."""
    lengths = counts.sum(axis=1)
    length_factors = np.repeat(1 - _B + _B * lengths / max(lengths.mean(), 1), np.diff(counts.indptr))
    holders = np.bincount(counts.indices)[counts.indices]  # how many passages have each entry's token
    rarities = np.log1p((len(lengths) - holders + 0.5) / (holders + 0.5)) * (holders <= _MOST_PASSAGES_A_TOKEN)
    weights = counts.copy()
    weights.data = rarities * counts.data / (counts.data + _K1 * length_factors)
    weights.eliminate_zeros()
    return weights
