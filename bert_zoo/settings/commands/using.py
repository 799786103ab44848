"""The settings of the commands that use a finished model: `evaluate`, `predict`, `export` and others."""

from dataclasses import dataclass, fields
from typing import Any, Literal

from bert_zoo.errors import UserError
from bert_zoo.fileio.memory_table import TableSource
from bert_zoo.settings import limits
from bert_zoo.settings.commands.shared import (
    LABELLED,
    LONG_TEXT,
    LOWER_CASE,
    MODEL,
    OVERWRITE_FILE,
    PRECISION,
    UNLABELLED,
    FileSettings,
    LongText,
    ModelName,
    PathName,
    Precision,
    PromptSettings,
    TaskSettings,
)
from bert_zoo.settings.resumable import OVERWRITE
from bert_zoo.settings.schema import REQUIRED, setting

Signature = Literal["text", "token_ids", "examples", "embedding", "tokenize"]

_PROMPT = "The name of one of the model's prompts, such as query, or a text to put first. Default: its default prompt."
_MODEL_OR_EXPORT = f"{MODEL} It may also be an export, or one numbered version of it."
_FROM_A_PIPE = "With -, standard input."
_TOP_K = "Give only so many of the highest probabilities. Default: all."
_THRESHOLD = "Mark a row as `abstained` if its confidence is below this. Default: no row is marked."


@dataclass(frozen=True, kw_only=True)
class LoadSettings:
    model: ModelName = setting(REQUIRED, MODEL)
    max_length: int | None = setting(
        None, "The most tokens in an example. Default: the model's own.", least=3, most=limits.MAX_LENGTH
    )
    long_text: LongText | None = setting(None, f"{LONG_TEXT} Default: as the model was trained, or else start.")
    precision: Precision = setting("auto", PRECISION)
    lower_case: bool | None = setting(None, LOWER_CASE)


@dataclass(frozen=True, kw_only=True)
class InferenceSettings(LoadSettings):
    batch_size: int = setting(64, "Rows in one call of the model.", least=1, most=10**9)


@dataclass(frozen=True, kw_only=True)
class EvaluateSettings(PromptSettings, TaskSettings, InferenceSettings):
    model: ModelName = setting(REQUIRED, _MODEL_OR_EXPORT)
    input: TableSource | None = setting(
        None, f"The labelled rows to score, in place of --task. {LABELLED} {_FROM_A_PIPE}"
    )
    split: str | None = setting(
        None, "Which file of a task or a BEIR folder to score. Default: the one whose score is reported."
    )
    retrieval: bool = setting(False, "Score an embedding model by how it finds each query's passages among all.")
    ranking: bool = setting(False, "Score a reranker or an embedding model by how it orders each query's own passages.")
    masked_lm: bool = setting(
        False, "Score a pre-trained model on the masked tokens of --input, a corpus. For plain text, that is implied."
    )
    corpus: TableSource | None = setting(None, "With --retrieval: the passages to search. Default: those of --input.")
    per_class: bool = setting(False, "Add each class's precision, recall and F1, and the confusion matrix.")
    errors: PathName | None = setting(
        None, "A file for the wrong rows, the most confident first: .csv, .tsv, .jsonl, .parquet or .xlsx."
    )
    report: PathName | None = setting(None, "An HTML page to write: confusions, thresholds, reliability and mistakes.")
    out_of_scope: str | None = setting(None, "The label of the rows that belong to none of the model's classes.")
    threshold: float | None = setting(
        None, "Add the share of the rows whose confidence reaches this, and the accuracy on those.", least=0, most=1
    )
    wanted_accuracy: float | None = setting(
        None,
        "Suggest the lowest threshold with this accuracy. Default: 0.95 with --out_of_scope.",
        above=0,
        most=1,
    )
    baseline: ModelName | None = setting(
        None, "A model or an export to compare with, row by row, such as the one in service."
    )
    changes: PathName | None = setting(None, "A file for the rows that --baseline answers otherwise, as for --errors.")
    overwrite: bool = setting(False, "Replace the files at --errors, --changes and --report.")


@dataclass(frozen=True, kw_only=True)
class AnswerSettings(FileSettings, InferenceSettings):
    """What `predict`, `embed` and `fill_mask` answer, and where and how they write an answer for each row."""

    input: TableSource | None = None
    # Its type is not `str | None`, as that would take the texts "" and "null" for no text.
    text: Any = setting(None, "One text to answer, in place of --input.")
    output: PathName | None = setting(
        None,
        "The file to write: .jsonl, .csv or .tsv, with or without .gz; .parquet; .xlsx; or for `embed`, .npy. "
        "Default: standard output.",
    )
    format: Literal["auto", "jsonl", "csv", "tsv"] = setting(
        "auto", "csv and tsv repeat the input's columns. auto goes by the ending of --output, and is otherwise jsonl."
    )
    overwrite: bool = setting(False, OVERWRITE_FILE)

    def __post_init__(self) -> None:
        for name in ("text", "text_pair"):
            if not isinstance(getattr(self, name, None), str | None):
                raise UserError(f"--{name}: expected one string. For several texts, use --input.")
        if self.text is not None:
            for name in ("input", "task", "data_dir", "split", *(field.name for field in fields(FileSettings))):
                if getattr(self, name, None) is not None:
                    raise UserError(f"--{name} does not go with --text, which is the one row to answer.")
        elif getattr(self, "text_pair", None) is not None:
            raise UserError("--text_pair goes with --text.")
        elif self.input is None and getattr(self, "task", None) is None:
            or_task = ", or --task with --data_dir" if hasattr(self, "task") else ""
            raise UserError(f"Give either --input or --text{or_task}.")

    @property
    def typed_texts(self) -> tuple[str, ...]:
        """The row that `--text` and `--text_pair` make up. It is empty if a table is to be answered."""
        return tuple(text for text in (self.text, getattr(self, "text_pair", None)) if text is not None)


@dataclass(frozen=True, kw_only=True)
class PredictSettings(TaskSettings, AnswerSettings):
    model: ModelName = setting(REQUIRED, _MODEL_OR_EXPORT)
    input: TableSource | None = setting(None, f"The rows to answer, in place of --task. {UNLABELLED} {_FROM_A_PIPE}")
    text_pair: Any = setting(None, "With --text: the second text of the pair, or the passage for a question.")
    split: str | None = setting(None, "Which of the task's files to answer. Default: test.")
    threshold: float | None = setting(None, _THRESHOLD, least=0, most=1)
    top_k: int | None = setting(None, _TOP_K, least=1, most=10**9)
    explain: bool = setting(False, "Add a weight for each word, which is positive if the word speaks for the answer.")


@dataclass(frozen=True, kw_only=True)
class EmbedSettings(AnswerSettings):
    model: ModelName = setting(REQUIRED, _MODEL_OR_EXPORT)
    input: TableSource | None = setting(None, f"The rows to embed. {UNLABELLED} {_FROM_A_PIPE}")
    pooling: Literal["cls", "mean"] | None = setting(
        None,
        "Take the last layer's first token, or its mean over all tokens. "
        "Default: a sentence-transformers model's own pipeline, and otherwise mean.",
    )
    prompt: str | None = setting(None, _PROMPT)


@dataclass(frozen=True, kw_only=True)
class FillMaskSettings(AnswerSettings):
    input: TableSource | None = setting(
        None, f"The texts, with {{mask}} wherever a token is missing. {UNLABELLED} {_FROM_A_PIPE}"
    )
    top_k: int = setting(5, "How many tokens to give for each mask.", least=1, most=1000)


@dataclass(frozen=True, kw_only=True)
class ExportSettings(PromptSettings, FileSettings, LoadSettings):
    output: PathName = setting(REQUIRED, "The folder to serve from. Each export adds the next numbered version to it.")
    overwrite: bool = setting(False, "Add the version even if the folder holds other things. Nothing is removed.")
    signatures: tuple[Signature, ...] = setting(
        (), "The signatures to export. The first becomes serving_default. Default: all.", longest=limits.MAX_LIST
    )
    prompt: str | None = setting(None, _PROMPT)
    quantize: Literal["int8"] | None = setting(
        None, "int8 makes the export about a quarter of the size, and faster on a CPU. Default: no rounding."
    )
    threshold: float | None = setting(None, _THRESHOLD, least=0, most=1)
    top_k: int | None = setting(None, _TOP_K, least=1, most=10**9)
    input: TableSource | None = setting(
        None, f"With --quantize: rows on which to count the answers that rounding changes. {UNLABELLED}"
    )


@dataclass(frozen=True, kw_only=True)
class ConvertSettings:
    model: ModelName = setting(REQUIRED, f"{MODEL} It may also be a Model Garden checkpoint.")
    to: Literal["zoo", "hf", "tf1", "keras_hub", "garden"] = setting(
        REQUIRED, "The format to write: ours, Hugging Face's, Google's TF1, KerasHub's or the Model Garden's."
    )
    output: PathName = setting(REQUIRED, "The folder to write.")
    heads: bool = setting(True, "Convert the heads too, and not just the encoder.")
    labels: tuple[str, ...] = setting(
        (), "For a classifier or tagger that was trained elsewhere: its classes, in order."
    )
    pair: bool | None = setting(
        None, "For a classifier that was trained elsewhere: whether it takes pairs of texts. Default: either."
    )
    lower_case: bool | None = setting(None, LOWER_CASE)
    overwrite: bool = setting(False, OVERWRITE)
