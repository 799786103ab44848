"""Trains a tagger with `finetune --tagging` and with PyTorch, by one recipe, and compares their scores and times.

python -m tools.studies.tagging_peer --train=train.conll --test=test.conll --work=runs/wnut --output=tagging.json

It needs the extras `parity` and `test`, and an idle machine. Both files are CoNLL's columns, with tabs between them.
"""

import itertools
import json
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import seqeval.metrics
import seqeval.scheme
import torch
import transformers
from absl import app, flags

from bert_zoo.fileio import files
from bert_zoo.runs import output_file
from tools.speed import race

_TRAIN = flags.DEFINE_string("train", None, "The sentences to train on.", required=True)
_TEST = flags.DEFINE_string("test", None, "The sentences to score.", required=True)
_WORK = flags.DEFINE_string("work", None, "A folder for our model.", required=True)
_OUTPUT = flags.DEFINE_string("output", None, "A new JSON file for the figures.", required=True)
_MODEL = flags.DEFINE_string("model", "distilbert/distilbert-base-uncased", "A model on the Hugging Face hub.")
_STEPS = flags.DEFINE_integer("steps", 420, "Training steps.")

_BATCH_SIZE = 16
_RATE = 5e-5
_IGNORED = -100

Sentence = tuple[list[str], list[str]]  # its words and their tags


def read(path: object) -> list[Sentence]:
    groups = itertools.groupby(Path(str(path)).read_text().split("\n"), lambda line: bool(line.strip()))
    sentences = [[line.split("\t") for line in lines] for has_words, lines in groups if has_words]
    return [([word for word, _ in pairs], [tag for _, tag in pairs]) for pairs in sentences]


def ours() -> dict[str, float]:
    def command(name: str, **values: object) -> bytes:
        arguments = [f"--{flag}={value}" for flag, value in values.items()]
        return subprocess.check_output([sys.executable, "-m", "bert_zoo", name, *arguments])

    folder = Path(str(_WORK.value))
    recipe = {"steps": _STEPS.value, "batch_size": _BATCH_SIZE, "learning_rate": _RATE, "dev_fraction": 0}
    command("finetune", tagging=True, model=f"hf://{_MODEL.value}", train=_TRAIN.value, output=folder, **recipe)
    last_step = json.loads((folder / "metrics.jsonl").read_text().splitlines()[-1])
    scores = json.loads(command("evaluate", model=folder, input=_TEST.value))
    return {"f1": scores["f1"], "seconds": round(last_step["seconds"], 1)}


def pytorch() -> dict[str, float]:
    """The usual script of `transformers`: a tag for each word's first piece, and each batch padded to its longest."""
    torch.manual_seed(0)
    train, test = read(_TRAIN.value), read(_TEST.value)
    names = sorted({tag for _, tags in train for tag in tags})
    tokenizer = transformers.AutoTokenizer.from_pretrained(_MODEL.value)
    model = transformers.AutoModelForTokenClassification.from_pretrained(_MODEL.value, num_labels=len(names))

    def collate(sentences: list[Sentence]) -> Any:
        batch = tokenizer(
            [words for words, _ in sentences], is_split_into_words=True, padding=True, return_tensors="pt"
        )
        batch["labels"] = torch.full_like(batch["input_ids"], _IGNORED)
        for row, (_, tags) in enumerate(sentences):
            for word, tag in enumerate(tags):
                if pieces := batch.word_to_tokens(row, word):
                    batch["labels"][row, pieces.start] = names.index(tag)
        return batch

    groups = [
        {
            "params": [weight for weight in model.parameters() if (weight.ndim > 1) == decays],
            "weight_decay": 0.01 * decays,
        }
        for decays in (True, False)
    ]
    optimizer = torch.optim.AdamW(groups, _RATE, eps=1e-6, fused=True)
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, _STEPS.value // 10, _STEPS.value)
    loader = torch.utils.data.DataLoader(train, _BATCH_SIZE, shuffle=True, collate_fn=collate, drop_last=True)
    model.train()
    started = time.perf_counter()
    for batch in itertools.islice(itertools.chain.from_iterable(itertools.repeat(loader)), _STEPS.value):
        model(**batch).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    seconds = time.perf_counter() - started

    model.eval()
    right, given = [], []
    for batch in torch.utils.data.DataLoader(sorted(test, key=lambda each: len(each[0])), 32, collate_fn=collate):
        with torch.no_grad():
            classes = model(**batch).logits.argmax(-1)
        for labels, found in zip(batch["labels"], classes, strict=True):
            right.append([names[number] for number in labels[labels != _IGNORED]])
            given.append([names[number] for number in found[labels != _IGNORED]])
    # Our tagger leaves out an entity that does not open with B-, and so does the strict mode.
    f1 = seqeval.metrics.f1_score(right, given, mode="strict", scheme=seqeval.scheme.IOB2)
    return {"f1": float(f1), "seconds": round(seconds, 1)}


def main(_: list[str]) -> None:
    output = output_file.claim(str(_OUTPUT.value), overwrite=False)
    results = {"format_version": 1, **race.machine(), "model": _MODEL.value, "steps": _STEPS.value}
    for name, train in {"ours": ours, "pytorch": pytorch}.items():
        results[name] = train()
        print(name, results[name], flush=True)
    files.write_json(output, results)


if __name__ == "__main__":
    app.run(main)
