"""Makes the docs' tables from the files in docs/results/: `python -m tools.tables`.

A table stands under a line like `<!-- compare: tnews.json -->`, which names its maker and its files, parted by commas.
"""

import re
from collections.abc import Callable
from pathlib import Path
from statistics import mean
from typing import Any

from bert_zoo import files
from bert_zoo.workflows.compare import report
from sflm_tf import tables as few_shot
from tools.speed import tables as speed

DOCS = Path(__file__).resolve().parent.parent / "docs"


def _flipped(*trials: dict[str, Any]) -> list[list[str]]:
    rows = [["Model", "`--sample`", "Flipped rows among those read", "Dev: flipped", "corrected", "never flipped"]]
    for trial in trials:
        found = trial["flipped_among_read"]
        scores = (f"{100 * mean(trial['dev'][name]):.1f}" for name in ("flipped", "corrected", "clean"))
        rows.append([f"`{trial['model']}`", str(trial["sample"]), f"{found} ({found / trial['read']:.0%})", *scores])
    return rows


_MAKERS: dict[str, Callable[..., list[list[str]]]] = {
    "compare": report.table,
    "experiment": few_shot.table,
    "flipped": _flipped,
    "speed": speed.headlines,
    "contenders": speed.contenders,
}
_TABLE = re.compile(r"^(<!-- (\w+): (\S+) -->\n)(?:\n?(?:\|.*\n)+)?", re.MULTILINE)


def refreshed(page: str) -> str:
    def table(found: re.Match[str]) -> str:
        results = (files.read_json(DOCS / "results" / name) for name in found[3].split(","))
        header, *rows = (f"| {' | '.join(row)} |\n" for row in _MAKERS[found[2]](*results))
        return "".join([found[1], "\n", header, "|---" * (header.count("|") - 1), "|\n", *rows])

    return _TABLE.sub(table, page)


if __name__ == "__main__":
    for path in DOCS.glob("*.md"):
        files.write_text(path, refreshed(path.read_text("utf-8")))
