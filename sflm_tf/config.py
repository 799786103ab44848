"""Each command's settings. The defaults are the `fast` recipe. This module loads no TensorFlow."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from bert_zoo.config import REQUIRED, setting
from bert_zoo.settings import TaskSettings, TrainingSettings

Method = Literal["sflm", "lmbff", "pet", "pet_full", "ft"]
StrongView = Literal["mask", "dropout", "crop", "swap", "deletion"]

DEFAULT_SHOTS = 16
DEFAULT_MU = 4
# The settings of the losses on unlabeled rows.
SELF_TRAINING = (
    *("threshold", "self_training_weight", "masked_lm_weight", "supervised_share", "alignment", "strong_view"),
    *("mask_rate", "pure_masking", "mask_text_only", "separate_masked_lm", "teacher_dropout"),
)

_MODEL = "A model with its masked-LM head: a model folder, a Hugging Face folder, hf://org/name, or a Google release."


@dataclass(frozen=True, kw_only=True)
class RunSettings(TrainingSettings):
    """What one run and an experiment have in common."""

    RECIPES: ClassVar[str] = "sflm_recipes"

    config: str | None = setting(None, "fast, paper, or a YAML file of these settings. Flags win. Default: fast.")
    model: str = setting(REQUIRED, _MODEL)
    set: dict[str, Any] | None = setting(None, "Changes to the encoder, like hidden_dropout_prob=0.2.")
    shots: int | None = setting(None, "Labelled rows to draw for each class. Default: 16 of a task's.", least=1)
    mu: int = setting(DEFAULT_MU, "Unlabeled rows for each labelled one: in a step, and in a task's split.", least=0)

    steps: int | None = setting(None, "0 is zero-shot. Default: 4 passes over the labels, from 80 to 1000.", least=0)
    batch_size: int = setting(4, "Labelled rows in a step, over all devices together.", least=1)
    learning_rate: float = setting(4e-5, "The first step's rate, which falls to 0.", above=0)
    max_length: int | None = setting(
        None, "Most tokens in an example. Default: 256 with demonstrations, or 128.", least=3
    )
    train_layers: int = setting(3, "Train only so many top blocks of a deeper model; 0 trains everything.", least=0)
    eval_steps: int = setting(100, "Steps between scores on the dev rows. The best step is kept.", least=1)
    log_steps: int = setting(10, "Steps between lines of metrics.jsonl.", least=1)
    checkpoint_steps: int = setting(100, "Steps between checkpoints.", least=1)

    threshold: float = setting(0.95, "The confidence from which a pseudo-label counts.", least=0)
    self_training_weight: float = setting(0.5, "The weight of the pseudo-label loss, λ1.", least=0)
    masked_lm_weight: float = setting(0.1, "The weight of the masked-LM loss, λ2.", least=0)
    supervised_share: float = setting(0.25, "Share of the steps, at the start, on labels alone.", least=0, below=1)
    teacher_dropout: bool = setting(False, "Leave dropout on in the pass that makes pseudo-labels.")
    alignment: bool = setting(True, "Steer pseudo-labels towards the class shares of --prior.")
    prior: dict[str, float] | None = setting(None, "The pool's class shares, like neg:0.8,pos:0.2. Default: equal.")
    strong_view: StrongView = setting("mask", "How the rows that learn from pseudo-labels are changed.")
    mask_rate: float = setting(0.15, "Share of tokens that masking selects.", least=0, below=1)
    pure_masking: bool = setting(False, "Turn every selected token into a mask, in place of 80% of them.")
    mask_text_only: bool = setting(False, "Spare the template's words and the demonstrations.")
    separate_masked_lm: bool = setting(False, "Give the masked-LM loss a corruption and a pass of its own.")

    demonstrations: bool | None = setting(False, "Follow each text by one labelled example of each class.")
    draws: int | None = setting(None, "Sets of demonstrations that a prediction averages. Default: 16.", least=1)
    similarity_filter: str | None = setting(None, "A model that embeds texts, to draw demonstrations like each row.")
    uneven_words: Literal["one_slot", "own_slots"] = setting(
        "one_slot", "Where label words of unequal length are read: all pieces at one mask, or each at its own."
    )


@dataclass(frozen=True, kw_only=True)
class TrainSettings(TaskSettings, RunSettings):
    method: Method = setting("sflm", "SFLM; the prompt alone; iterated pseudo-labelling; or plain fine-tuning.")
    train: str | None = setting(None, "Labelled CSV, TSV or JSON Lines file.")
    unlabeled: str | None = setting(None, "The pool: a table or plain text. Labels in it are ignored.")
    dev: str | None = setting(None, "Labelled file on which the best step is chosen. Default: keep the last.")
    template: str | None = setting(None, "Like '{text} It was {mask}.', or in LM-BFF's star syntax. Default: chosen.")
    label_words: dict[str, str] | None = setting(None, "Like neg:terrible,pos:great. Default: from the labels.")


@dataclass(frozen=True, kw_only=True)
class SplitSettings(TaskSettings):
    output: str = setting(REQUIRED, "The folder for the train, dev and unlabeled files.")
    input: str | None = setting(None, "Labelled CSV, TSV or JSON Lines file, in place of --task.")
    shots: int = setting(DEFAULT_SHOTS, "Rows of each class for training, and as many again for dev.", least=1)
    mu: int | None = setting(None, "Unlabeled rows for each training row. Default: 4, or what a class allows.", least=0)
    seed: int = setting(0, "The paper's are 13, 21, 42, 87 and 100.", least=0, below=2**31)
    overwrite: bool = setting(False, "Replace an earlier result at --output.")


@dataclass(frozen=True, kw_only=True)
class ExperimentSettings(RunSettings):
    output: str = setting(REQUIRED, "The folder for results.json and report.html. The same command resumes there.")
    model: str = setting("hf://distilbert/distilroberta-base", _MODEL)
    data_dir: tuple[str, ...] = setting(REQUIRED, "The folder or folders above the tasks' own.")
    tasks: tuple[str, ...] = setting(REQUIRED, "Like fewshot/cr,fewshot/mr. SOURCE:TARGET is zero-shot transfer.")
    methods: tuple[Method, ...] = setting(("ft", "lmbff", "sflm"), "Default: ft,lmbff,sflm.")
    seeds: tuple[int, ...] = setting((13, 21, 42, 87, 100), "A split and a run for each. Default: 13,21,42,87,100.")
    grid: dict[str, Any] | None = setting(None, "Settings to choose on dev, like learning_rate=1e-5/2e-5,mu=2/4.")
    sweep: dict[str, Any] | None = setting(None, "Settings to report side by side, like shots=4/8/16/32.")
    score_on: Literal["test", "held_out"] = setting("test", "held_out, for tuning, is training rows outside the split.")
    score_rows: int | None = setting(None, "Score a fixed random sample of so many rows. Default: all.", least=2)
    bins_model: str | None = setting(None, "A model that embeds texts, for the similarity bins of lmbff and sflm.")
    keep_models: bool = setting(False, "Keep each run's model folder once it has been scored.")
