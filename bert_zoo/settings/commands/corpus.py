"""The settings of `vocab` and `data`, which read a corpus."""

from dataclasses import dataclass

from bert_zoo.settings import limits
from bert_zoo.settings.commands.shared import (
    ENCODING,
    LOWER_CASE_TO_TRAIN,
    OVERWRITE_FILE,
    SHEET,
    ColumnName,
    ModelName,
    PathName,
)
from bert_zoo.settings.resumable import Resumable
from bert_zoo.settings.schema import REQUIRED, free, setting

_CORPUS = (
    "Files, folders or globs, separated by commas. They hold text with a blank line between documents, "
    "WikiExtractor's output, or a table with a document in each row."
)
_TEXT_COLUMN = "For a table or JSON Lines: the text column's name, or its number from 0. Default: detected."


@dataclass(frozen=True, kw_only=True)
class VocabSettings:
    input: PathName = free(REQUIRED, _CORPUS)
    output: PathName = free(
        REQUIRED, "The vocab.txt file to write. Its casing is recorded beside it, in vocab.txt.casing.json."
    )
    size: int | None = setting(
        None, "The most tokens in all. Default: 30,000, or 1,000 more than --extend has.", least=10, most=10_000_000
    )
    extend: ModelName | None = setting(None, "A model or vocab.txt to add tokens to. Its own tokens keep their ids.")
    lower_case: bool | None = setting(
        None,
        "Whether to lower-case the text. Accents are then stripped too, unless the script needs its marks, as Thai "
        "and Hindi do. Default: yes, or as --extend does.",
    )
    text_column: ColumnName | None = setting(None, _TEXT_COLUMN)
    sheet: ColumnName | None = setting(None, SHEET)
    encoding: str | None = setting(None, ENCODING)
    overwrite: bool = free(False, OVERWRITE_FILE)


@dataclass(frozen=True, kw_only=True)
class DataSettings(Resumable):
    input: PathName = free(REQUIRED, _CORPUS)
    vocab: ModelName = free(REQUIRED, "A vocab.txt, or a model whose tokenizer to use.")
    output: PathName = free(REQUIRED, "The folder for the shards. The same command resumes there.")
    max_length: int = setting(128, "The most tokens in an example.", least=5, most=limits.MAX_LENGTH)
    lower_case: bool | None = setting(None, LOWER_CASE_TO_TRAIN)
    dupe_factor: int = setting(1, "How many times each document is cut into sentence pairs.", **limits.DUPE_FACTOR)
    short_seq_prob: float = setting(0.1, "The share of documents to cut into shorter examples.", least=0, below=1)
    eval_fraction: float = setting(0.02, "The share of documents to hold out for evaluation.", least=0, below=0.5)
    next_sentence: bool = setting(
        True, "Make pairs for next-sentence prediction. Without it, each example is one run of sentences."
    )
    whole_word_masking: bool = setting(
        False, "Mark where words begin, so that `pretrain` masks each whole. Chinese is segmented into words."
    )
    split_sentences: bool | None = setting(
        None, "Whether to split each line into sentences. Default: yes, where the lines are paragraphs."
    )
    workers: int | None = free(None, "How many processes to use. Default: one for each core.", least=1, most=1024)
    runner: str | None = free(None, "Run on Apache Beam with this runner, such as DataflowRunner.")
    beam_options: str | None = free(None, "Beam's own flags in one string, like '--project=p --region=r'.")
    seed: int = setting(12345, "Fixes the pairs, and which documents are held out.", least=0, most=2**64)
    text_column: ColumnName | None = setting(None, _TEXT_COLUMN)
    sheet: ColumnName | None = setting(None, SHEET)
    encoding: str | None = setting(None, ENCODING)
