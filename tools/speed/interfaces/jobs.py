"""What the contenders of this table share. It loads no library of models.

A job names a `kind` of work, its `model`, and a JSON file of `requests`, one for each step. A request is a list of
rows, and a row is a list of one or two texts. Every contender notes its `answers`, so that they can be compared.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tools.speed.worker import Job, Ready

Rows = list[list[str]]
Answerer = Callable[[Rows], Any]

CHOICES = ["yes", "no", "it does not say"]
TEMPLATE = "{text} It was {mask}."
LABEL_WORDS = {"negative": "terrible", "positive": "great"}
MAX_LENGTH = 512


def requests(job: Job) -> list[Rows]:
    return json.loads(Path(job["requests"]).read_text())


def ready(job: Job, answer: Answerer, by_row: Callable[[Any], list[Any]] = list) -> Ready:
    """Times `answer` on the job's requests. Afterwards, `by_row` makes a plain value for each row of what it gave."""
    asked, given = requests(job), {}

    def step(index: int) -> None:
        given[index] = answer(asked[index])

    return Ready(step, lambda: {"answers": [row for each in given.values() for row in by_row(each)]})
