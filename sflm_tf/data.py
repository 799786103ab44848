"""The rows that a run learns from: labelled, dev and unlabeled."""

import dataclasses
import random
from collections.abc import Sequence
from typing import NamedTuple

from bert_zoo.fileio import files
from bert_zoo.inputs import tasks
from bert_zoo.inputs.examples import Example
from bert_zoo.inputs.labelled import Labelled
from sflm_tf import splits

Texts = tuple[str, ...]  # a row's one text, or its two


class PseudoLabelled(NamedTuple):
    """A row of the pool, with the class that an earlier model gave it."""

    texts: Texts
    label: int


@dataclasses.dataclass(frozen=True, kw_only=True)
class Data:
    """Everything that one run reads.

    Attributes:
        labels: The classes in order, or none for regression.
        train: The labelled rows, or None for zero-shot.
        dev: The rows to score during training, if there are any.
        dev_chooses: Whether those are enough to choose the best step, and to fit a temperature.
        pool: The unlabeled rows. They are bare texts, so no label of theirs can leak into training.
        pseudo_labelled: Rows that are trained on as if they were labelled.
        descriptions: A few words on each class, if `--classes` has named them. A class then needs no labelled row.
        random_rows: The numbers of the labelled rows that `suggest` did not choose for being useful. None is all.
        task: The task that the rows belong to, unless they are the user's own.
    """

    labels: tuple[str, ...]
    train: Labelled | None
    dev: Labelled | None = None
    dev_chooses: bool = True
    pool: Sequence[Texts] = ()
    pseudo_labelled: Sequence[PseudoLabelled] = ()
    descriptions: tuple[str, ...] = ()
    random_rows: Sequence[int] | None = None
    task: tasks.Task | None = None

    @property
    def labelled_rows(self) -> Sequence[Example]:
        return self.train.examples if self.train else ()

    @property
    def class_names(self) -> tuple[str, ...]:
        """What the label words stand for: the classes, or the two halves of a range of scores."""
        return self.labels or splits.HALVES

    @property
    def score_range(self) -> tuple[float, ...]:
        return self.task.score_range if self.task else ()

    @property
    def metrics(self) -> tuple[str, ...]:
        return self.task.metrics if self.task else ("accuracy",)

    @property
    def columns(self) -> tuple[str, ...]:
        """The training file's names for its texts and label, if it has any."""
        return self.train.columns if self.train else ()

    @property
    def text_count(self) -> int | None:
        """How many texts a row has. For zero-shot with no task, only the template tells."""
        if self.train:
            return self.train.texts
        if self.descriptions:
            return 1
        return len(self.task.texts) if self.task else None

    def classes(self) -> list[int]:
        """Each training row's class. A score is in class 1 if it is above the middle of the range, and else in 0."""
        if self.train is None:
            return []
        if self.score_range:
            middle = sum(self.score_range) / 2
            return [int(score > middle) for score in self.train.targets]
        return [int(label) for label in self.train.targets]

    def pool_sample(self, limit: int) -> list[Example]:
        """A fixed random sample of at most `limit` rows of the pool."""
        rows = random.Random(0).sample(self.pool, min(limit, len(self.pool)))
        return [Example(texts) for texts in rows]

    def fingerprints(self) -> dict[str, str | None]:
        """Hashes of the rows, which must be the same for a run to resume."""
        return {
            "train_sha256": self.train.fingerprint() if self.train else None,
            "classes_sha256": files.digest_json([self.labels, self.descriptions]) if self.descriptions else None,
            "dev_sha256": self.dev.fingerprint() if self.dev else None,
            "unlabeled_sha256": files.digest_json([self.pool, self.pseudo_labelled]),
        }
