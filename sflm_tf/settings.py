"""The settings of the `sflm` commands. This module loads no TensorFlow."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Self

from bert_zoo.fileio.memory_table import TableSource
from bert_zoo.settings import limits
from bert_zoo.settings.commands import FileSettings, TaskSettings, TrainingSettings
from bert_zoo.settings.commands.shared import (
    LABELLED,
    LOWER_CASE_TO_TRAIN,
    MODEL,
    OVERWRITE_FILE,
    UNLABELLED,
    ModelName,
    PathName,
)
from bert_zoo.settings.commands.training import RowDecisions
from bert_zoo.settings.resumable import Resumable
from bert_zoo.settings.schema import REQUIRED, changeable, decision, free, setting

Method = Literal["sflm", "lmbff", "pet", "pet_full", "ft"]
TrainMethod = Literal[
    "auto", "sflm", "lmbff", "embedding", "cotraining", "combined", "cross_encoder", "pet", "pet_full", "ft"
]
StrongView = Literal["mask", "dropout", "crop", "swap", "deletion"]

DEFAULT_SHOTS = 16
DEFAULT_MU = 4
# The settings of the losses on unlabeled rows.
SELF_TRAINING = (
    *("threshold", "self_training_weight", "masked_lm_weight", "supervised_share", "alignment", "strong_view"),
    *("mask_rate", "pure_masking", "mask_text_only", "separate_masked_lm", "teacher_dropout", "estimate_prior"),
    "balanced_loss",
)
# The settings that describe a prompt.
PROMPT = ("template", "label_words", "demonstrations", "draws", "similarity_filter", "uneven_words")

_MODEL = f"The model to start from, which needs its masked-LM head. {MODEL}"
_SHEETS = "A glob names several files, and the unfilled rows of a sheet from `suggest` are skipped."
_SHOTS = {"least": 1, "most": 1_000_000}
_MU = {"least": 0, "most": 10_000}
_LOSS_WEIGHT = {"least": 0, "most": 1_000_000}


@dataclass(frozen=True, kw_only=True)
class RunSettings(TrainingSettings, RowDecisions):
    """What one run and an experiment have in common."""

    RECIPES: ClassVar[str] = "sflm_recipes"

    config: PathName | None = free(
        None, "A recipe such as fast, thorough or paper, or a YAML file of these settings. Flags take precedence."
    )
    model: ModelName = changeable(None, f"The model to start from. {MODEL} Default: one that suits your rows.")
    set: dict[str, Any] | None = changeable(None, "Changes to the encoder, like hidden_dropout_prob=0.2.")
    lower_case: bool | None = setting(None, LOWER_CASE_TO_TRAIN)
    shots: int | None = setting(
        None, "How many labelled rows to draw for each class. Default: 16 of a task's, or all of a file's.", **_SHOTS
    )
    mu: int = setting(DEFAULT_MU, "Unlabeled rows for each labelled row, in a step and in a task's split.", **_MU)

    steps: int | None = changeable(
        None,
        "Steps in all; 0 is zero-shot. Default: 4 passes over the labelled rows, but from 80 to 1,000 steps. "
        "With a pool, long rows lower both limits.",
        least=0,
        most=limits.MAX_STEPS,
    )
    batch_size: int = setting(8, "Labelled rows in a step, over all devices together.", **limits.BATCH_SIZE)
    learning_rate: float = setting(
        None,
        "The learning rate at the first step. It falls to 0. "
        "Default: 4e-5, or 2e-5 when the method sflm trains a whole model on two classes.",
        **limits.LEARNING_RATE,
    )
    max_length: int | None = setting(
        None,
        "The most tokens in an example. "
        "Default: enough for the rows, from 128 to the model's limit; 256 with demonstrations.",
        least=3,
        most=limits.MAX_LENGTH,
    )
    train_layers: int = setting(
        6,
        "Train only so many of a deeper model's top blocks. 0 trains everything.",
        least=0,
        most=10_000,
    )
    eval_steps: int = setting(100, "Steps between scores on the dev rows. The best step is kept.", **limits.INTERVAL)
    log_steps: int = free(10, "Steps between lines of metrics.jsonl.", **limits.INTERVAL)
    checkpoint_steps: int = free(100, "Steps between checkpoints.", **limits.INTERVAL)

    threshold: float | None = setting(
        None,
        "The confidence that a pseudo-label needs in order to count. "
        "Default: the mean confidence of each step's unlabeled rows, but at most 0.95.",
        least=0,
        most=1000,
    )
    self_training_weight: float = setting(0.5, "The weight of the pseudo-label loss, λ1 in the paper.", **_LOSS_WEIGHT)
    masked_lm_weight: float = setting(0.1, "The weight of the masked-LM loss, λ2 in the paper.", **_LOSS_WEIGHT)
    supervised_share: float = setting(
        0.25, "The share of the steps, at the start, that use only the labelled rows.", least=0, below=1
    )
    teacher_dropout: bool = setting(True, "Leave dropout on in the pass that makes the pseudo-labels.")
    alignment: bool = setting(True, "Steer the pseudo-labels towards the class shares of --prior.")
    balanced_loss: bool = setting(
        True, "With --alignment, also weigh the accepted pseudo-labels so that each class counts as much as its share."
    )
    prior: dict[str, float] | None = setting(
        None, "The classes' shares of the unlabeled rows, like neg:0.8,pos:0.2. Default: estimated.", most=10**15
    )
    estimate_prior: bool = setting(True, "With no --prior, estimate the shares, and do not take them to be equal.")
    strong_view: StrongView = setting("mask", "How an unlabeled row is changed before it learns from its pseudo-label.")
    mask_rate: float = setting(0.15, "The share of tokens that masking selects.", least=0, below=1)
    pure_masking: bool = setting(False, "Turn every selected token into a mask, and not just 80% of them.")
    mask_text_only: bool = setting(False, "Mask only the text, and not the template's words or the demonstrations.")
    separate_masked_lm: bool = setting(False, "Give the masked-LM loss its own masks and its own pass of the model.")

    demonstrations: bool | None = setting(False, "Follow each text with one labelled example of each class.")
    draws: int | None = setting(
        None, "How many sets of demonstrations a prediction is averaged over. Default: 16.", least=1, most=10_000
    )
    similarity_filter: ModelName | None = changeable(
        None, "A model that embeds texts, with which demonstrations are drawn from the rows most like each text."
    )
    uneven_words: Literal["one_slot", "own_slots"] = setting(
        "one_slot",
        "How label words of different lengths are scored: all their pieces at one mask, or each piece at its own.",
    )
    evens_classes: bool = decision(True)  # whether `combined` repeats the rows of the pool's rarer classes
    tunes_for_few_classes: bool = decision(True)  # whether the sentence encoder may then be tuned without a flag


@dataclass(frozen=True, kw_only=True)
class TrainSettings(TaskSettings, RunSettings):
    method: TrainMethod = setting(
        "auto",
        "sflm is a prompt with self-training, and lmbff the prompt alone. embedding is a linear head on a sentence "
        "encoder. cotraining tunes that encoder on the pool, as it and a prompt have labelled it. combined trains a "
        "new prompt on those labels instead. cross_encoder tunes a model that was trained on pairs. pet and pet_full "
        "add pseudo-labelled rows in rounds. ft is plain fine-tuning. auto picks one of the first six.",
    )
    sentence_model: ModelName | None = changeable(
        None, "The sentence encoder that helps to label the pool for --method=combined. Default: one for the language."
    )
    prompt_model: ModelName | None = changeable(
        None,
        "The masked language model that helps to label the pool for --method=cotraining, and is not served. "
        "Default: one for the language.",
    )
    teacher: ModelName | None = changeable(
        None,
        "A masked language model that helps to label the pool for --method=combined, and is not served. "
        "Default: RoBERTa-large, for English classes that are hard to tell apart.",
    )
    contrastive_steps: int | None = setting(
        None,
        "For --method=embedding, cotraining or combined, the steps that tune the sentence encoder on the labelled "
        "rows. Default: 30 with up to ten classes, where they help. With more, 60, but 0 for combined. "
        "With --classes, 0.",
        least=0,
        most=100_000,
    )
    classes: tuple[str, ...] = free(
        (),
        "All the classes, which then need no labelled rows: names like billing,delivery, a file with a name on each "
        "line, or a table with the columns label and description.",
    )
    vote: bool | None = setting(
        None,
        "With --classes, let an English inference model and prompt help to label the pool. "
        "Default: for up to ten classes with under 16 labels each.",
    )
    multi_label: bool = setting(False, "Let each row have any number of labels, as in `finetune`.")
    train: TableSource | None = free(None, f"The labelled rows to train on, in place of --task. {_SHEETS} {LABELLED}")
    unlabeled: TableSource | None = free(None, f"The rows to self-train on. Any labels are ignored. {UNLABELLED}")
    dev: TableSource | None = free(None, "Labelled rows on which the best step is chosen. Default: keep the last step.")
    calibrate: bool = setting(
        True, "Fit a prompt's temperature on the dev rows, or else by cross-validation, which estimates accuracy too."
    )
    template: str | None = changeable(
        None, "The prompt, like '{text} It was {mask}.', or in LM-BFF's star syntax. Default: chosen for you."
    )
    label_words: dict[str, str] | None = changeable(
        None, "The word that stands for each class, like neg:terrible,pos:great. Default: made from the labels."
    )
    supervised_steps: int | None = decision(None)  # a run that is extended keeps the step at which self-training began
    row_cost: float | None = decision(None)  # as how many usual rows a long one counts, in the limits on a run's work
    tries_tuning: bool | None = decision(None)  # whether left-out rows decide if `contrastive_steps` are taken

    def for_helper(self, model: str) -> Self:
        """The settings with which to open a model that only helps. It has its own architecture and casing."""
        return replace(self, model=model, set=None, lower_case=None)


@dataclass(frozen=True, kw_only=True)
class SuggestSettings(FileSettings):
    model: ModelName = setting(REQUIRED, f"The classifier that the labels are for. {MODEL}")
    unlabeled: TableSource = setting(REQUIRED, f"The rows to choose from. A large file is sampled. {UNLABELLED}")
    output: PathName = setting(REQUIRED, "The sheet to write: .csv, .tsv, .xlsx, .jsonl or .parquet.")
    count: int | None = setting(
        None, "How many rows to suggest. Default: one for each class, but at least 20.", least=1, most=2500
    )
    train: TableSource | None = setting(None, f"The rows that have labels already, and are left out. {_SHEETS}")
    seed: int = setting(0, "Fixes which rows are drawn at random.", **limits.SEED)
    overwrite: bool = setting(False, OVERWRITE_FILE)


@dataclass(frozen=True, kw_only=True)
class SplitSettings(TaskSettings, Resumable):
    output: PathName = free(REQUIRED, "The folder for the train, dev and unlabeled files.")
    input: TableSource | None = free(None, f"The labelled rows to draw from, in place of --task. {LABELLED}")
    shots: int = setting(DEFAULT_SHOTS, "Rows of each class to train on. As many again are drawn for dev.", **_SHOTS)
    mu: int | None = setting(
        None, "Unlabeled rows for each training row. Default: 4, or fewer if a class is too small.", **_MU
    )
    seed: int = setting(0, "Fixes the draw. The paper's seeds are 13, 21, 42, 87 and 100.", **limits.SEED)
    skips_duplicates: bool = decision(True)  # whether a user's dev rows avoid the texts of the training rows


@dataclass(frozen=True, kw_only=True)
class ExperimentSettings(RunSettings):
    output: PathName = free(REQUIRED, "The folder for results.json and report.html. The same command resumes there.")
    model: ModelName = changeable("hf://distilbert/distilroberta-base", _MODEL)
    data_dir: tuple[PathName, ...] = free(
        REQUIRED, "One or more folders that hold a folder for each task.", longest=limits.MAX_LIST
    )
    tasks: tuple[PathName, ...] = changeable(
        REQUIRED,
        "The tasks, like fewshot/cr,fewshot/mr. SOURCE:TARGET trains on one task and scores on another.",
        longest=limits.MAX_LIST,
    )
    methods: tuple[Method, ...] = changeable(
        ("ft", "lmbff", "sflm"), "The methods to compare.", longest=limits.MAX_LIST
    )
    seeds: tuple[int, ...] = changeable((13, 21, 42, 87, 100), "Each seed gives a split and a run.", **limits.SEEDS)
    published_splits: bool = setting(
        False, "Read the labelled and dev rows from LM-BFF's k-shot folder in --data_dir, and draw only the pool."
    )
    grid: dict[str, Any] | None = changeable(
        None, "Settings to choose among on the dev rows, like learning_rate=1e-5/2e-5,mu=2/4."
    )
    sweep: dict[str, Any] | None = changeable(None, "Settings to report side by side, like shots=4/8/16/32.")
    score_on: Literal["test", "held_out"] = setting(
        "test", "The rows to score. held_out is the training rows outside the split, and is meant for tuning."
    )
    score_rows: int | None = setting(
        None, "Score only a fixed random sample of so many rows. Default: all.", least=2, most=10**12
    )
    bins_model: ModelName | None = free(
        None, "A model that embeds texts, to score lmbff and sflm by how like the labelled rows each test row is."
    )
    keep_models: bool = free(False, "Keep each run's model folder after it has been scored.")
