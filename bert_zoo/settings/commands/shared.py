"""The types, help texts and groups of settings that many commands share."""

from dataclasses import dataclass
from typing import Annotated, Literal

from bert_zoo.settings.schema import changeable, free, setting

# Settings hold these as text. The notes say what else the Python functions accept for them.
PathName = Annotated[str, "path"]
ModelName = Annotated[str, "model"]
ColumnName = Annotated[str, "column"]

Precision = Literal["auto", "float32", "bfloat16", "float16"]
LongText = Literal["start", "end", "both_ends", "windows"]

MODEL = "A model folder, a Hugging Face folder, hf://org/name, a KerasHub preset or a Google release."
LABELLED = "CSV, TSV, JSON, Parquet, Arrow, Excel, fastText lines, or a folder for each class."
UNLABELLED = "A table (CSV, TSV, JSON, Parquet, Arrow, Excel), text with one example a line, or a folder of text files."
ENCODING = "The encoding of the text files, such as gbk or latin-1. Default: detected."
SHEET = "The sheet of an Excel workbook, by name or by number from 0. Default: the only one that holds anything."
OVERWRITE_FILE = "Replace the file at --output."
PRECISION = "The type of number to compute in. auto is float32."
LONG_TEXT = "What is read of a text that is longer than --max_length. windows reads all of it, in up to 32 windows."
LOWER_CASE = "Whether to lower-case the text, for a checkpoint from another library. Default: as the checkpoint says."
LOWER_CASE_TO_TRAIN = (
    "Whether to lower-case the text, for a vocab.txt or a checkpoint from another library. "
    "Default: as the checkpoint says, but yes if its vocabulary has no capitals."
)


@dataclass(frozen=True, kw_only=True)
class FileSettings:
    """How to read a user's table."""

    text_column: ColumnName | None = changeable(
        None, "The text column's name, or its number from 0. Default: detected."
    )
    pair_column: ColumnName | None = changeable(None, "The column of the second text, for pairs. Default: detected.")
    label_column: ColumnName | None = changeable(None, "The column of the labels. Default: detected.")
    header: bool | None = changeable(None, "Whether the first row names the columns. Default: detected.")
    delimiter: str | None = changeable(
        None, "The character between columns, 'tab', or 'none' to read whole lines. Default: detected."
    )
    encoding: str | None = changeable(None, ENCODING)
    sheet: ColumnName | None = changeable(None, SHEET)
    offsets: Literal["characters", "utf16"] | None = changeable(
        None, "What the offsets of a tagger's spans count. utf16 counts an emoji as two. Default: detected."
    )
    literal_labels: bool | None = changeable(
        None, "Take labels and tagged words as the file stores them, so that NA, -1, 0.5, a|b and Pos are all classes."
    )


@dataclass(frozen=True, kw_only=True)
class PromptSettings:
    """What an embedding model puts before the two sides of a search."""

    query_prompt: str | None = setting(None, "What goes before a query, such as 'query: '. Default: the model's own.")
    passage_prompt: str | None = setting(None, "What goes before a passage. Default: the model's own.")


@dataclass(frozen=True, kw_only=True)
class TaskSettings(FileSettings):
    """Rows that come either from a user's table or from a benchmark task."""

    task: PathName | None = free(None, "A shipped task such as glue/sst2, or a task's YAML file.")
    data_dir: PathName | None = free(
        None, "The folder that holds the task's files. Default: fetch them with tensorflow-datasets."
    )
