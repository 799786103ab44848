"""Measures the loop from class names to a classifier, with no flags but those that name the files.

    python -m tools.studies.labelling --data=data --output=labelling.json --studies=names,curves

`--data` has the layout of the tests' data/. The command resumes in `--output`.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from absl import app, flags

from tools.studies import runner
from tools.studies.labelling import checking, learning

_INTENTS = ("banking77", "clinc150")
# Each study's function, and the keywords of its calls.
_STUDIES: dict[str, tuple[Any, list[dict[str, Any]]]] = {
    "names": (learning.from_names, [{"case": case} for case in (*_INTENTS, "ag_news")]),
    "curves": (learning.curves, [{"case": case, "seed": seed} for seed in range(3) for case in _INTENTS]),
    "round": (learning.later_round, [{"case": "clinc150"}]),
    "large_pool": (learning.large_pool, [{"lines": lines} for lines in (250_000, 1_000_000)]),
    "multi_label": (learning.multi_label, [{"fold": fold} for fold in range(3)]),
    "out_of_scope": (checking.out_of_scope, [{"case": case} for case in ("clinc150", "curekart")]),
    "explain": (checking.explanations, [{"case": case} for case in checking.EXPLAINED]),
}

_DATA = flags.DEFINE_string("data", None, "The folder above intents, own and multi_label.", required=True)
_OUTPUT = flags.DEFINE_string("output", None, "The JSON file of figures.", required=True)
_CHOSEN = flags.DEFINE_list("studies", list(_STUDIES), "Which studies to run.")


def _measure(study: str, **keywords: Any) -> dict[str, Any]:
    return _STUDIES[study][0](Path(_DATA.value), **keywords)


def main(_: Sequence[str]) -> None:
    cases = ({"study": study} | keywords for study in _CHOSEN.value for keywords in _STUDIES[study][1])
    runner.run(Path(_OUTPUT.value), cases, _measure)


if __name__ == "__main__":
    app.run(main)
