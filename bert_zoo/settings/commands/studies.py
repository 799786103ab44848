"""The settings of `benchmark`, `compare` and `relabel`, which each train many models."""

from dataclasses import dataclass
from typing import Any, Literal

from bert_zoo.fileio.memory_table import TableSource
from bert_zoo.settings import limits
from bert_zoo.settings.commands.shared import (
    LABELLED,
    LOWER_CASE_TO_TRAIN,
    MODEL,
    OVERWRITE_FILE,
    FileSettings,
    ModelName,
    PathName,
    Precision,
    TaskSettings,
)
from bert_zoo.settings.commands.training import (
    MULTI_LABEL,
    OPTIMIZER,
    PEAK_RATE,
    REGRESSION,
    Optimizer,
    RowDecisions,
    Strategy,
    TrainingSettings,
)
from bert_zoo.settings.resumable import Resumable
from bert_zoo.settings.schema import REQUIRED, changeable, decision, free, setting

_SUITE = "Default: as the suite has it for each task."
_AS_FINETUNE = "As for `finetune`."


@dataclass(frozen=True, kw_only=True)
class BenchmarkSettings(Resumable):
    """A setting of `finetune` is None here unless it was given, so that the suite's own value can apply."""

    suite: PathName = free(REQUIRED, "glue, clue, or a suite's YAML file.")
    model: ModelName = changeable(REQUIRED, f"The model to fine-tune on each task. {MODEL}")
    output: PathName = free(REQUIRED, "The folder for the scores and the zip. The same command resumes there.")
    data_dir: PathName | None = free(
        None, "The folder that holds a folder for each task. Default: fetch the tasks with tensorflow-datasets."
    )
    tasks: tuple[str, ...] = changeable(
        (), "Some of the suite's tasks, like mrpc,rte. Default: all.", longest=limits.MAX_LIST
    )
    seeds: tuple[int, ...] = changeable((0,), "Each task is trained once with each of these seeds.", **limits.SEEDS)
    config: PathName | None = free(None, "A YAML file of these settings. Flags take precedence.")
    encoder: PathName | None = setting(None, "An encoder's name or YAML file. It sets the variant and the depth.")
    set: dict[str, Any] | None = setting(None, "Changes to the encoder, like hidden_dropout_prob=0.2.")
    lower_case: bool | None = setting(None, LOWER_CASE_TO_TRAIN)
    epochs: float | None = setting(None, f"Passes over the training rows. {_SUITE}", **limits.EPOCHS)
    steps: int | None = setting(None, "Steps in every run, in place of --epochs.", least=1, most=limits.MAX_STEPS)
    batch_size: int | None = setting(None, f"Examples in a step. {_SUITE}", **limits.BATCH_SIZE)
    learning_rate: float | None = setting(None, f"{PEAK_RATE} {_SUITE}", **limits.LEARNING_RATE)
    max_length: int | None = setting(
        None, "The most tokens in an example. Default: each task's own.", least=3, most=limits.MAX_LENGTH
    )
    log_steps: int | None = free(None, _AS_FINETUNE, **limits.INTERVAL)
    checkpoint_steps: int | None = free(None, _AS_FINETUNE, **limits.INTERVAL)
    strategy: Strategy | None = free(None, f"{_AS_FINETUNE} Default: the suite's, or auto.")
    devices: int | None = free(None, _AS_FINETUNE, **limits.DEVICES)
    precision: Precision | None = setting(None, f"{_AS_FINETUNE} Default: the suite's, or auto.")
    accumulation: int | None = changeable(None, _AS_FINETUNE, **limits.BATCH_SIZE)
    xla: bool | None = changeable(None, f"{_AS_FINETUNE} Default: the suite's, or on a GPU.")
    blank_as_pair: bool = decision(True)  # see `BlankFormatter`


@dataclass(frozen=True, kw_only=True)
class CompareSettings(TaskSettings, TrainingSettings, RowDecisions):
    output: PathName = free(REQUIRED, "The folder for results.json and report.html. The same command resumes there.")
    encoders: tuple[PathName, ...] = changeable(
        ("all",),
        "Names or YAML files. all means the paper's nine, and may be listed with others, as in all,modern. "
        "The baseline is origin, or else the first.",
        longest=limits.MAX_LIST,
    )
    models: tuple[ModelName, ...] = changeable(
        (),
        "Published or stored models to fine-tune and compare, in place of --encoders. The baseline is the first.",
        longest=limits.MAX_LIST,
    )
    data: PathName | None = free(None, "The records to pre-train on, as for `pretrain`. Default: no pre-training.")
    model: ModelName | None = changeable(
        None, f"Weights that every encoder starts from, as far as they fit it. {MODEL}"
    )
    vocab: ModelName | None = changeable(
        None, "A vocab.txt, or a model whose tokenizer to use, if neither --data nor --model brings one."
    )
    lower_case: bool | None = setting(None, LOWER_CASE_TO_TRAIN)
    train: TableSource | None = free(None, f"The labelled rows to fine-tune on, in place of --task. {LABELLED}")
    dev: TableSource | None = free(None, "The labelled rows to compare on. Default: rows held out of --train.")
    multi_label: bool = setting(False, MULTI_LABEL)
    regression: bool = setting(False, REGRESSION)
    metric: str | None = setting(None, "The score to compare. Default: the task's, or one that suits the rows.")
    seeds: tuple[int, ...] = changeable(
        (0, 1, 2), "Each encoder is trained once with each of these seeds.", **limits.SEEDS
    )
    seed: int = setting(0, "Fixes which rows are held out when there is no --dev.", **limits.SEED)
    set: dict[str, Any] | None = changeable(None, "Changes to every encoder, like hidden_size=128,num_hidden_layers=2.")
    set_for: dict[str, dict[str, Any]] | None = changeable(
        None, "Further changes to single encoders, by name. Give it in a --config file."
    )
    parameters: int | None = setting(None, "Resize every encoder to about so many parameters.", least=1, most=10**11)
    budget: Literal["steps", "flops", "time"] = setting(
        "steps", "What every encoder gets equally much of in pre-training."
    )
    steps: int = setting(
        100_000, "The baseline's pre-training steps, which set the budget.", least=0, most=limits.MAX_STEPS
    )
    warmup_steps: int | None = setting(
        None, "Steps of pre-training over which the rate rises. Default: a tenth.", least=0, most=limits.MAX_STEPS
    )
    learning_rate: float = setting(
        None, f"{PEAK_RATE} Default: 1e-4; with --models, one that suits each model's width.", **limits.LEARNING_RATE
    )
    epochs: float = setting(3.0, "Passes over the training rows in fine-tuning.", **limits.EPOCHS)
    finetune_batch_size: int | None = setting(
        None, "Examples in a step of fine-tuning. Default: --batch_size.", **limits.BATCH_SIZE
    )
    finetune_learning_rate: float | None = setting(
        None, "The peak learning rate in fine-tuning. Default: --learning_rate.", **limits.LEARNING_RATE
    )
    finetune_optimizer: Optimizer = setting(
        "auto", f"{OPTIMIZER} auto is adam for encoders on a --task, and otherwise adamw."
    )
    search_rates: bool | None = setting(
        None,
        "Try each encoder briefly at half, once and twice the learning rates, and compare it at its best. "
        "Default: yes, unless you give other rates.",
    )
    rate_factors: tuple[float, ...] | None = setting(
        None,
        "Search these multiples of the learning rates, like 0.25,0.5,1, whatever --search_rates says.",
        least=0.001,
        most=1000,
        longest=100,
    )
    search_length: float = setting(
        0.25, "The share of a full run's steps and epochs that each try of a rate takes.", above=0, most=1
    )
    control: bool = changeable(False, "Also run the baseline with no pre-training, to show what pre-training adds.")
    share: str = free(
        "1/1", "Do only one share of the runs, so that machines can split them. 2/3 is the second of three."
    )
    keep_models: bool = free(False, "Keep each run's models after they have been scored.")
    search_keeps_warmup: bool = decision(True)  # see `Trial.shortened`
    search_confirms: bool = decision(True)  # see `RateSearch`


@dataclass(frozen=True, kw_only=True)
class RelabelSettings(FileSettings, TrainingSettings, RowDecisions):
    input: TableSource = free(REQUIRED, "The labelled rows to check. They are never changed.")
    output: PathName = free(REQUIRED, "The file of suspect rows; with --corrections, the new training file.")
    overwrite: bool = free(False, OVERWRITE_FILE)
    model: ModelName | None = changeable(None, f"The pre-trained model to fine-tune on each fold. {MODEL}")
    lower_case: bool | None = setting(None, LOWER_CASE_TO_TRAIN)
    corrections: TableSource | None = free(
        None, "The list of suspect rows once you have corrected it, to merge with --input."
    )
    new_labels: bool = free(False, "Let a correction be a label that --input does not have.")
    folds: int = setting(
        5, "How many parts to split the rows into. A model trained on the other parts judges each.", least=2, most=1000
    )
    epochs: float = setting(3.0, "Passes over a fold's training rows.", **limits.EPOCHS)
    optimizer: Optimizer = setting("auto", f"{OPTIMIZER} auto is adamw.")
    learning_rate: float = setting(
        None,
        f"{PEAK_RATE} Default: 5e-5 at a hidden size of 768, and more for a narrower model.",
        **limits.LEARNING_RATE,
    )
    folds_folder: str = decision("folds")
