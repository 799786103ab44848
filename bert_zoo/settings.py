"""Each command's settings. A field is a flag, a Python keyword and a key of a `--config` file."""

from dataclasses import dataclass
from typing import Any, Literal

from bert_zoo.config import REQUIRED, setting

Precision = Literal["auto", "float32", "bfloat16", "float16"]

_MODEL = "A model folder, a Hugging Face folder, hf://org/name, or a Google release folder."
_CORPUS = "Text files, as comma-separated globs: one sentence a line, a blank line between documents."
_ENCODING = "The files' encoding. Default: detected."
_OVERWRITE = "Replace an earlier result at --output."


@dataclass(frozen=True, kw_only=True)
class FileSettings:
    text_column: str | None = setting(None, "Name or 0-based number of the text column. Default: detected.")
    pair_column: str | None = setting(None, "The second text's column, for pairs. Default: detected.")
    label_column: str | None = setting(None, "The label's column. Default: detected.")
    header: bool | None = setting(None, "Whether the first row names the columns. Default: detected.")
    delimiter: str | None = setting(None, "The character between columns, or 'tab'. Default: detected.")
    encoding: str | None = setting(None, _ENCODING)


@dataclass(frozen=True, kw_only=True)
class TaskSettings(FileSettings):
    task: str | None = setting(None, "A shipped task such as glue/sst2, or a task's YAML file.")
    data_dir: str | None = setting(None, "The folder that holds the task's files.")


@dataclass(frozen=True, kw_only=True)
class TrainingSettings:
    output: str = setting(REQUIRED, "The model folder to write. The same command resumes a run there.")
    overwrite: bool = setting(False, _OVERWRITE)
    config: str | None = setting(None, "A shipped recipe, or a YAML file of these settings. Flags win.")
    seed: int = setting(0, "Fixes initial weights, data order, masks and dropout.", least=0, below=2**31)
    batch_size: int = setting(32, "Examples in a step, over all devices together.", least=1)
    learning_rate: float = setting(5e-5, "The peak rate.", above=0)
    max_length: int | None = setting(None, "Most tokens in an example. Default: the task's, or 128.", least=3)
    log_steps: int = setting(50, "Steps between lines of metrics.jsonl.", least=1)
    checkpoint_steps: int = setting(1000, "Steps between checkpoints.", least=1)
    strategy: Literal["auto", "one_device", "mirrored", "multi_worker", "tpu"] = setting(
        "auto", "auto mirrors over several GPUs, and otherwise uses one device."
    )
    devices: int | None = setting(None, "How many devices to mirror. Default: all GPUs, or 2 CPUs.", least=1)
    precision: Precision = setting("auto", "What to compute in; auto is float32.")


@dataclass(frozen=True, kw_only=True)
class StartSettings(TrainingSettings):
    model: str | None = setting(None, f"Weights to start from. {_MODEL}")
    encoder: str | None = setting(None, "An encoder's name or YAML file. With --model: variant and depth.")
    set: dict[str, Any] | None = setting(None, "Changes to the encoder, like hidden_size=128,hidden_act=relu.")
    vocab: str | None = setting(None, "A vocab.txt or a model, where neither --model nor the data has one.")
    lower_case: bool | None = setting(None, "The casing of a bare vocabulary. Default: told from its tokens.")
    warmup_steps: int | None = setting(None, "Steps over which the rate rises. Default: a tenth.", least=0)
    shuffle: bool = setting(True, "Visit the examples in a new order each epoch.")


@dataclass(frozen=True, kw_only=True)
class PretrainSettings(StartSettings):
    data: str = setting(REQUIRED, "A folder written by `data`, or a glob of Google's pre-masked TFRecords.")
    eval_data: str | None = setting(None, "Records to evaluate on. Default: the held-out part of --data.")
    steps: int = setting(100_000, "Total steps; a larger number extends an earlier run.", least=0)
    learning_rate: float = setting(1e-4, "The peak rate.", above=0)
    max_length: int | None = setting(None, "The records carry their length; if given, it must agree.", least=3)
    masked_lm_prob: float | None = setting(None, "Share of tokens to predict. Default: 0.15.", above=0, below=1)
    max_eval_steps: int = setting(100, "Most batches in the evaluation made at each checkpoint.", least=1)


@dataclass(frozen=True, kw_only=True)
class FinetuneSettings(TaskSettings, StartSettings):
    train: str | None = setting(None, "Labelled CSV, TSV or JSON Lines file, in place of --task.")
    dev: str | None = setting(None, "Labelled file to score after each epoch. Nothing is selected on it.")
    epochs: float = setting(3.0, "Passes over the training rows; more extends an earlier run.", above=0)


@dataclass(frozen=True, kw_only=True)
class VocabSettings:
    input: str = setting(REQUIRED, _CORPUS)
    output: str = setting(REQUIRED, "The vocab.txt file to write.")
    size: int = setting(30_000, "Most tokens in the vocabulary.", least=10)
    lower_case: bool = setting(True, "Lower-case the text and strip its accents.")
    encoding: str | None = setting(None, _ENCODING)
    overwrite: bool = setting(False, _OVERWRITE)


@dataclass(frozen=True, kw_only=True)
class DataSettings:
    input: str = setting(REQUIRED, _CORPUS)
    vocab: str = setting(REQUIRED, "A vocab.txt, or a model whose tokenizer to use.")
    output: str = setting(REQUIRED, "The folder for the shards and their manifest.")
    max_length: int = setting(128, "Most tokens in an example.", least=5)
    lower_case: bool | None = setting(None, "The casing of a bare vocabulary. Default: told from its tokens.")
    dupe_factor: int = setting(1, "How many times each document is cut into sentence pairs.", least=1)
    short_seq_prob: float = setting(0.1, "Share of documents cut into shorter examples.", least=0, below=1)
    eval_fraction: float = setting(0.02, "Share of documents held out for evaluation.", least=0, below=0.5)
    seed: int = setting(12345, "Fixes the pairs and the held-out documents.", least=0)
    encoding: str | None = setting(None, _ENCODING)
    overwrite: bool = setting(False, _OVERWRITE)


@dataclass(frozen=True, kw_only=True)
class LoadSettings:
    model: str = setting(REQUIRED, _MODEL)
    max_length: int | None = setting(None, "Most tokens in an example. Default: the model's own.", least=3)
    precision: Precision = setting("auto", "What to compute in; auto is float32.")


@dataclass(frozen=True, kw_only=True)
class InferenceSettings(LoadSettings):
    batch_size: int = setting(64, "Rows in one call of the model.", least=1)


@dataclass(frozen=True, kw_only=True)
class EvaluateSettings(TaskSettings, InferenceSettings):
    input: str | None = setting(None, "Labelled CSV, TSV or JSON Lines file, in place of --task.")
    split: str | None = setting(None, "Which of the task's files to score. Default: the one it reports.")


@dataclass(frozen=True, kw_only=True)
class PredictSettings(FileSettings, InferenceSettings):
    input: str = setting(REQUIRED, "CSV, TSV, JSON Lines, or plain text with one example a line.")
    output: str | None = setting(None, "A JSON Lines file to write. Default: standard output.")
    overwrite: bool = setting(False, _OVERWRITE)


@dataclass(frozen=True, kw_only=True)
class EmbedSettings(PredictSettings):
    pooling: Literal["cls", "mean"] = setting("mean", "The last layer's first token, or its mean over all.")


@dataclass(frozen=True, kw_only=True)
class ExportSettings(LoadSettings):
    output: str = setting(REQUIRED, "The serving folder; each export adds the next numbered version.")
    overwrite: bool = setting(False, "Add the version even though the folder holds other things.")


@dataclass(frozen=True, kw_only=True)
class QuickstartSettings:
    output: str = setting("runs/quickstart", "The folder for the sample, the models and the export.")
    overwrite: bool = setting(False, _OVERWRITE)


@dataclass(frozen=True, kw_only=True)
class ListSettings:
    pass
