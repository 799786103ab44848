"""The settings of `pretrain`, `finetune` and `distill`, and those that every training run has."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from bert_zoo.fileio.memory_table import TableSource
from bert_zoo.settings import limits
from bert_zoo.settings.commands.shared import (
    LABELLED,
    LONG_TEXT,
    LOWER_CASE_TO_TRAIN,
    MODEL,
    UNLABELLED,
    FileSettings,
    LongText,
    ModelName,
    PathName,
    Precision,
    PromptSettings,
    TaskSettings,
)
from bert_zoo.settings.defaults import DevRules
from bert_zoo.settings.resumable import Resumable
from bert_zoo.settings.schema import REQUIRED, changeable, decision, free, setting

Strategy = Literal["auto", "one_device", "mirrored", "multi_worker", "tpu"]
Optimizer = Literal["auto", "adamw", "adam"]

OPTIMIZER = "adamw is AdamW with bias correction, and adam is Google's, which has none."
_HEAD_RATE = "The head's peak learning rate. Default: --learning_rate, but with adamw more for new classes or tags."
PEAK_RATE = "The peak learning rate."
MULTI_LABEL = "A row has any number of labels, written as a|b, as a JSON list, or in columns like --label_column=a,b."
_ACCUMULATION = "Split each step into so many micro-batches, to save memory. The result is the same."
REGRESSION = "The labels are numbers to predict, not classes."


@dataclass(frozen=True, kw_only=True)
class TrainingSettings(Resumable):
    """What every command that trains has."""

    output: PathName = free(REQUIRED, "The model folder to write. The same command resumes a run there.")
    config: PathName | None = free(
        None, "A shipped recipe (see `bert-zoo list`), or a YAML file of these settings. Flags take precedence."
    )
    seed: int = setting(0, "Fixes the initial weights, the order of the data, the masks and dropout.", **limits.SEED)
    batch_size: int = setting(32, "Examples in a step, over all devices together.", **limits.BATCH_SIZE)
    learning_rate: float = setting(5e-5, PEAK_RATE, **limits.LEARNING_RATE)
    max_length: int | None = setting(
        None,
        "The most tokens in an example. Default: the task's, or enough for the rows, from 128 to the model's limit.",
        least=3,
        most=limits.MAX_LENGTH,
    )
    log_steps: int = free(50, "Steps between lines of metrics.jsonl.", **limits.INTERVAL)
    checkpoint_steps: int = free(1000, "Steps between checkpoints.", **limits.INTERVAL)
    strategy: Strategy = free(
        "auto", "How to spread the work. auto joins the workers in TF_CONFIG, or uses all GPUs, or else one device."
    )
    devices: int | None = free(
        None, "How many devices the mirrored strategy uses. Default: all GPUs, or 2 CPUs.", **limits.DEVICES
    )
    precision: Precision = setting(
        "auto", "The type of number to train in. auto is bfloat16 where the device makes that faster, or else float32."
    )
    accumulation: int = changeable(
        None, f"{_ACCUMULATION} Default: 1, or more if your rows have 256 tokens or more.", **limits.BATCH_SIZE
    )
    xla: bool | None = changeable(
        None, "Compile the step with XLA, for a few fixed shapes. Default: on a GPU. A TPU always does."
    )
    steps_per_call: int | None = free(
        None,
        "The most steps in one call into TensorFlow. Default: 1, or 100 on a GPU or TPU.",
        **limits.INTERVAL,
    )
    tpu: str | None = free(None, "With --strategy=tpu: the TPU's name or address. Default: this machine's.")
    tpu_zone: str | None = free(None, "The zone of the TPU that --tpu names.")
    gcp_project: str | None = free(None, "The Google Cloud project of the TPU that --tpu names.")

    @property
    def static_shapes(self) -> bool:
        return self.xla or self.strategy == "tpu"


@dataclass(frozen=True, kw_only=True)
class RowDecisions:
    """How a run treats labelled rows. No flag sets these."""

    dev_rules: DevRules = decision(DevRules())
    follows_rows: bool = decision(True)  # whether the rows' lengths and a stored head's template shape the batches


@dataclass(frozen=True, kw_only=True)
class StartSettings(TrainingSettings):
    """A run that starts from a model's weights, from a new encoder, or from a mix of both."""

    model: ModelName | None = changeable(None, f"The weights to start from. {MODEL}")
    encoder: PathName | None = changeable(
        None, "The encoder to build, by name or YAML file. With --model, it sets only the variant and the depth."
    )
    set: dict[str, Any] | None = changeable(None, "Changes to the encoder, like hidden_size=128,hidden_act=relu.")
    vocab: ModelName | None = changeable(
        None, "A vocab.txt, or a model whose tokenizer to use. With --model, it must extend that model's vocabulary."
    )
    lower_case: bool | None = setting(None, LOWER_CASE_TO_TRAIN)
    warmup_steps: int | None = setting(
        None, "Steps over which the learning rate rises. Default: a tenth of all.", least=0, most=limits.MAX_STEPS
    )
    shuffle: bool = setting(True, "Visit the examples in a new order in each epoch.")


@dataclass(frozen=True, kw_only=True)
class PretrainSettings(StartSettings):
    data: PathName = free(REQUIRED, "Folders that `data` wrote, or globs of Google's TFRecords, separated by commas.")
    weights: tuple[float, ...] = setting(
        (),
        "Each folder's share of the examples, like 3,1. Default: in proportion to their sizes.",
        most=10**15,
        longest=limits.MAX_LIST,
    )
    next_sentence: bool | None = setting(
        None, "Whether to train on next-sentence prediction. Default: yes, if the records are pairs."
    )
    eval_data: PathName | None = free(None, "The records to evaluate on. Default: the held-out part of --data.")
    steps: int = changeable(
        100_000, "Steps in all. A larger number extends an earlier run.", least=0, most=limits.MAX_STEPS
    )
    learning_rate: float = setting(
        None,
        f"{PEAK_RATE} Default: 1e-4 for Adam. For Muon, 0.064 divided by the root of the hidden size.",
        **limits.LEARNING_RATE,
    )
    max_length: int | None = free(
        None, "The records carry their own length. If this is given, it must agree.", least=3, most=limits.MAX_LENGTH
    )
    masked_lm_prob: float | None = setting(
        None, "The share of tokens to predict, in training and in evaluation. Default: 0.15.", above=0, below=1
    )
    training_mask_rate: float | None = setting(
        None,
        "The share of tokens to predict in training alone. It gives way to --masked_lm_prob and to stored masks.",
        above=0,
        below=1,
    )
    dropout: bool = setting(True, "Train with the encoder's dropout. The model keeps its rates for fine-tuning anyway.")
    optimizer: Literal["adam", "muon"] = setting(
        "adam", "Google's Adam, or Muon for the matrices of dense layers and Adam for the rest."
    )
    adam_beta1: float = setting(0.9, "How much of Adam's first moment is kept at each step.", least=0, below=1)
    adam_beta2: float = setting(0.999, "How much of Adam's second moment is kept at each step.", least=0, below=1)
    accumulation: int = changeable(1, _ACCUMULATION, **limits.BATCH_SIZE)
    max_eval_steps: int = free(100, "The most batches to evaluate on at each checkpoint.", **limits.INTERVAL)


@dataclass(frozen=True, kw_only=True)
class FinetuneSettings(PromptSettings, TaskSettings, StartSettings, RowDecisions):
    train: TableSource | None = free(
        None, f"The labelled rows to train on, in place of --task. {LABELLED} SQuAD's files are read as they are."
    )
    dev: TableSource | None = free(None, "Labelled rows to score during training. Default: rows held out of --train.")
    dev_fraction: float | None = setting(
        None,
        "The share of --train to hold out. Default: a tenth if there are 50 rows or more, but at most 5,000 rows.",
        least=0,
        below=1,
    )
    optimizer: Optimizer = setting("auto", f"{OPTIMIZER} auto is adam for a --task, and otherwise adamw.")
    learning_rate: float = setting(
        None,
        f"{PEAK_RATE} Default: 5e-5 for adam or a hidden size of 768, and more for a narrower model.",
        **limits.LEARNING_RATE,
    )
    head_learning_rate: float | None = setting(None, _HEAD_RATE, **limits.LEARNING_RATE)
    epochs: float | None = changeable(
        None,
        "Passes over the training rows. A larger number extends an earlier run. Default: 3, or up to 60 for a small "
        "file.",
        **limits.EPOCHS,
    )
    steps: int | None = changeable(None, "Steps in all, in place of --epochs.", least=1, most=limits.MAX_STEPS)
    eval_steps: int | None = changeable(
        None, "Steps between scores on the dev rows. Default: an epoch.", **limits.INTERVAL
    )
    keep: Literal["auto", "best", "last"] = setting(
        "auto",
        "Which checkpoint becomes the model. auto keeps the best on the dev rows; but with --task it keeps the last, "
        "since the dev score is the one reported.",
    )
    metric: str | None = setting(None, "The score that picks the best checkpoint. Default: one that suits the rows.")
    stop_early: bool | None = changeable(
        None,
        "Stop once a quarter of the run has brought no gain on the dev rows. Default: yes, if the best step is kept, "
        "unless the run has other --epochs than the default, --steps, or Google's optimizer.",
    )
    patience: int | None = changeable(
        None, "Stop after so many dev scores in a row with no gain, whatever --stop_early says.", **limits.INTERVAL
    )
    class_weights: Annotated[Any, "weights"] = setting(
        None, "Loss weights for the classes: balanced, or a list like rare:5,common:1. Default: equal."
    )
    long_text: LongText = setting("start", LONG_TEXT)
    calibrate: bool = setting(True, "Fit a temperature on unseen rows, so that confidence matches accuracy.")
    multi_label: bool = setting(False, MULTI_LABEL)
    regression: bool = setting(False, REGRESSION)
    tagging: bool = setting(
        False, "Find entities in each text. --train has CoNLL's columns, or JSON with tags or spans."
    )
    retrieval: bool = setting(False, "Train an embedding model for search. --train has queries and their passages.")
    ranking: bool = setting(False, "Train a reranker. --train has queries, passages and perhaps labels of relevance.")
    negatives: int | None = setting(
        None,
        "The wrong passages that each right one is set against. They are mined for a query that has none. Default: 7 "
        "for --ranking; for --retrieval, 1 if the file has any, and otherwise only the rest of the batch.",
        least=0,
        most=1000,
    )
    standardises_scores: bool = decision(True)  # whether a regression learns its labels at mean 0 and spread 1
    blank_as_pair: bool = decision(True)  # see `BlankFormatter`


@dataclass(frozen=True, kw_only=True)
class DistillSettings(FileSettings, TrainingSettings):
    model: ModelName = changeable(
        REQUIRED, "The teacher: a model that gives classes, one score, entities or embeddings."
    )
    input: TableSource = free(REQUIRED, f"Texts like those that the student will answer. {UNLABELLED}")
    student: ModelName | None = changeable(
        None,
        "The model that the student starts from, an encoder by name or YAML file, or fastest, which is the quickest "
        "student that still learns the task. "
        "Default: one for the texts' language, with about a third of the teacher's parameters or fewer.",
    )
    set: dict[str, Any] | None = changeable(None, "Changes to the student's encoder, like num_hidden_layers=3.")
    max_length: int | None = setting(
        None, "The most tokens in an example. Default: the teacher's.", least=3, most=limits.MAX_LENGTH
    )
    optimizer: Optimizer = setting("auto", f"{OPTIMIZER} auto is adamw, unless the student has no layers.")
    learning_rate: float = setting(
        None,
        f"{PEAK_RATE} Default: 5e-5 for a hidden size of 768, and more for a narrower student or one of no layers.",
        **limits.LEARNING_RATE,
    )
    head_learning_rate: float | None = setting(None, _HEAD_RATE, **limits.LEARNING_RATE)
    epochs: float | None = changeable(
        None,
        "Passes over the texts. A larger number extends an earlier run. Default: 3, or up to 60 for a small file.",
        **limits.EPOCHS,
    )
    steps: int | None = changeable(None, "Steps in all, in place of --epochs.", least=1, most=limits.MAX_STEPS)
    warmup_steps: int | None = setting(
        None, "Steps over which the learning rate rises. Default: a tenth of all.", least=0, most=limits.MAX_STEPS
    )
    default_student: dict[str, Any] | None = decision(None)  # its `model` and its `layers`
    fastest_student: dict[str, Any] | None = decision(None)  # the same, and the `fragments` that are cut from a text
