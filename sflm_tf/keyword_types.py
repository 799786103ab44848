"""What each keyword of the public functions accepts, as in `bert_zoo.settings.keyword_types`."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Required

from bert_zoo.settings.keyword_types import Files, Task, Training
from bert_zoo.settings.python_types import AnyPath, Table
from sflm_tf.settings import Method, StrongView, TrainMethod


class _Run(Training, total=False):
    model: AnyPath | None
    set: Mapping[str, Any] | str | None
    lower_case: bool | None
    shots: int | None
    mu: int | None
    steps: int | None
    train_layers: int | None
    eval_steps: int | None
    threshold: float | None
    self_training_weight: float | None
    masked_lm_weight: float | None
    supervised_share: float | None
    teacher_dropout: bool | None
    alignment: bool | None
    balanced_loss: bool | None
    prior: Mapping[str, float] | str | None
    estimate_prior: bool | None
    strong_view: StrongView | None
    mask_rate: float | None
    pure_masking: bool | None
    mask_text_only: bool | None
    separate_masked_lm: bool | None
    demonstrations: bool | None
    draws: int | None
    similarity_filter: AnyPath | None
    uneven_words: Literal["one_slot", "own_slots"] | None


class Train(Task, _Run, total=False):
    method: TrainMethod | None
    sentence_model: AnyPath | None
    prompt_model: AnyPath | None
    teacher: AnyPath | None
    contrastive_steps: int | None
    classes: Sequence[str] | AnyPath | None
    vote: bool | None
    multi_label: bool | None
    train: Table | None
    unlabeled: Table | None
    dev: Table | None
    calibrate: bool | None
    template: str | None
    label_words: Mapping[str, str] | str | None


class Suggest(Files, total=False):
    model: Required[AnyPath]
    unlabeled: Required[Table]
    output: Required[AnyPath]
    count: int | None
    train: Table | None
    seed: int | None
    overwrite: bool | None


class Split(Task, total=False):
    output: Required[AnyPath]
    overwrite: bool | None
    input: Table | None
    shots: int | None
    mu: int | None
    seed: int | None


class Experiment(_Run, total=False):
    data_dir: Sequence[AnyPath] | AnyPath | None
    tasks: Sequence[AnyPath] | AnyPath | None
    methods: Sequence[Method] | str | None
    seeds: Sequence[int] | int | str | None
    published_splits: bool | None
    grid: Mapping[str, Any] | str | None
    sweep: Mapping[str, Any] | str | None
    score_on: Literal["test", "held_out"] | None
    score_rows: int | None
    bins_model: AnyPath | None
    keep_models: bool | None
