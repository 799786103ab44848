"""What differs between kinds of model, such as classifiers, regressors and span readers.

This module is the only place that picks a `Kind`. To add one, subclass `Kind` and list the class in `KINDS`.
"""

from bert_zoo.errors import UserError
from bert_zoo.inputs.tasks import Task
from bert_zoo.kinds.base import Kind
from bert_zoo.kinds.choice import BlankChoice, QuestionChoice
from bert_zoo.kinds.classification import Classification
from bert_zoo.kinds.multi_label import MultiLabel
from bert_zoo.kinds.named_scores import NamedScores
from bert_zoo.kinds.prompt import PromptClassification, PromptRegression
from bert_zoo.kinds.regression import Regression
from bert_zoo.kinds.span import Span
from bert_zoo.kinds.tagging import Tagging
from bert_zoo.settings.commands import FinetuneSettings
from bert_zoo.store.stored_model import ModelCard

KINDS: tuple[type[Kind], ...] = (
    Tagging,  # before the kinds that go by whether there are labels
    Classification,
    Regression,
    MultiLabel,
    NamedScores,
    PromptClassification,
    PromptRegression,
    Span,
    QuestionChoice,
    BlankChoice,
)


def has_task_head(card: ModelCard) -> bool:
    """Whether the model can answer a task. Others have no kind: they only embed, or start a new run."""
    return card.kind != "pretrained"


def of(card: ModelCard) -> Kind:
    """The kind of a model that has a task head."""
    for kind in KINDS:
        if kind.name == card.kind and kind.fits(card):
            if card.long_text not in (None, "start") and not kind.takes_long_text:
                raise UserError(f"--long_text is for classifiers and regressions, but this model is a {card.kind}.")
            return kind(card)
    raise UserError(f"This release knows no model of kind '{card.kind}'. Upgrade bert-zoo.")


def of_task(task: Task) -> type[Kind]:
    """The kind that `finetune` trains for a benchmark task."""
    return next(kind for kind in KINDS if kind.fits(task))


def to_train(settings: FinetuneSettings, task: Task | None) -> type[Kind]:
    """The kind that `finetune` trains: the task's, or the one whose flag is set, or else a classifier."""
    flagged = [kind for kind in KINDS if kind.flag and getattr(settings, kind.flag)]
    if task and flagged:
        raise UserError(f"--{flagged[0].flag} goes with --train; a task has its own kind of label.")
    if len(flagged) > 1:
        raise UserError(f"--{flagged[1].flag} contradicts --{flagged[0].flag}.")
    if task:
        return of_task(task)
    return flagged[0] if flagged else Classification
