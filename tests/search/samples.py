"""Small data for search, in the words of the tests' vocabulary."""

import itertools
import json

from tests import helpers

_ANIMAL_OF = dict(zip(*helpers.TOPICS.values(), strict=True))


def pairs():
    """60 queries of three fruits, each answered by the passage about its first two fruits' animals."""
    return [
        {
            "query": " ".join(fruits),
            "passage": f"the {_ANIMAL_OF[fruits[0]]} is {_ANIMAL_OF[fruits[1]]}" + " ." * len(fruits[0]),
        }
        for fruits in itertools.permutations(_ANIMAL_OF, 3)
    ]


def graded():
    """The same queries with five passages each. One has the grade 2, one has 1, and the rest have 0."""
    return [
        {"query": " ".join(fruits), "passage": f"it is {animal}", "label": {fruits[0]: 2, fruits[1]: 1}.get(fruit, 0)}
        for fruits in itertools.permutations(_ANIMAL_OF, 3)
        for fruit, animal in _ANIMAL_OF.items()
    ]


def write_jsonl(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path
