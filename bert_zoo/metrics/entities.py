"""Precision, recall and F1 of entities. One counts as found only if its start, its end and its type are all right."""

from collections.abc import Iterable, Sequence

from bert_zoo.formatting.tags import Entity

ByText = Sequence[Iterable[Entity]]
_Found = set[tuple[int, Entity]]  # each beside the number of its text


def scores(given: ByText, right: ByText) -> dict[str, float]:
    """`f1`, `precision` and `recall` over the entities of all types together."""
    return _scores(_numbered(given), _numbered(right))


def by_type(given: ByText, right: ByText) -> dict[str, dict[str, float]]:
    """The same for each type that occurs, with the number of its right entities as `examples`."""
    all_given, all_right = _numbered(given), _numbered(right)
    table = {}
    for label in sorted({entity.label for _, entity in all_given | all_right}):
        given_here, right_here = (
            {each for each in found if each[1].label == label} for found in (all_given, all_right)
        )
        table[label] = _scores(given_here, right_here) | {"examples": len(right_here)}
    return table


def _numbered(by_text: ByText) -> _Found:
    return {(number, entity) for number, entities in enumerate(by_text) for entity in entities}


def _scores(given: _Found, right: _Found) -> dict[str, float]:
    hits = len(given & right)
    return {
        "f1": 2 * hits / max(1, len(given) + len(right)),
        "precision": hits / max(1, len(given)),
        "recall": hits / max(1, len(right)),
    }
