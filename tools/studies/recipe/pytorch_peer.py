"""The usual recipe of `transformers`: three epochs of AdamW on all the training rows, keeping the last step."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch
import transformers

from tools.studies import pytorch_tagger, pytorch_training
from tools.studies.recipe.sets import Files
from tools.studies.two_files import cases

_EPOCHS = 3
_BATCH_SIZE = 32
_MAX_LENGTH = 128


def score(model_name: str, files: Files, learning_rate: float, seed: int) -> float:
    """Trains a model, and gives its accuracy on the test rows, or for a tagger its F1."""
    torch.manual_seed(seed)
    tokenizer = transformers.AutoTokenizer.from_pretrained(model_name)
    return (_tagger if files.tagging else _classifier)(model_name, tokenizer, files, learning_rate)


def _train(model: Any, rows: Sequence[Any], collate: Any, learning_rate: float) -> None:
    loader = torch.utils.data.DataLoader(rows, _BATCH_SIZE, shuffle=True, collate_fn=collate)
    pytorch_training.train(model, loader, _EPOCHS * math.ceil(len(rows) / _BATCH_SIZE), learning_rate)


def _tagger(model_name: str, tokenizer: Any, files: Files, learning_rate: float) -> float:
    train, test = pytorch_tagger.read(files.train), pytorch_tagger.read(files.test)
    collate = pytorch_tagger.Collator(tokenizer, sorted({tag for _, tags in train for tag in tags}))
    model = transformers.AutoModelForTokenClassification.from_pretrained(model_name, num_labels=len(collate.tag_names))
    _train(model, train, collate, learning_rate)
    return pytorch_tagger.f1_of_words(lambda batch: model(**batch).logits, test, collate)


def _classifier(model_name: str, tokenizer: Any, files: Files, learning_rate: float) -> float:
    train, test = cases.csv_rows(files.train)[1:], cases.csv_rows(files.test)[1:]
    labels = sorted({row[-1] for row in train})
    collate = functools.partial(_batch, tokenizer, labels)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(model_name, num_labels=len(labels))
    _train(model, train, collate, learning_rate)
    with torch.no_grad():
        batches = torch.utils.data.DataLoader(test, _BATCH_SIZE, collate_fn=collate)
        right = sum(int((model(**batch).logits.argmax(-1) == batch["labels"]).sum()) for batch in batches)
    return right / len(test)


def _batch(tokenizer: Any, labels: Sequence[str], rows: Sequence[Sequence[str]]) -> Any:
    """Rows of one or two texts and a label, padded to the longest."""
    *text_columns, row_labels = map(list, zip(*rows, strict=True))
    batch = tokenizer(*text_columns, padding=True, truncation=True, max_length=_MAX_LENGTH, return_tensors="pt")
    batch["labels"] = torch.tensor([labels.index(label) for label in row_labels])
    return batch
