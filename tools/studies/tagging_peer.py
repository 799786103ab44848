"""Trains a tagger with `finetune --tagging` and with PyTorch, by one recipe, and compares their scores and times.

python -m tools.studies.tagging_peer --train=train.conll --test=test.conll --work=runs/wnut --output=tagging.json

It needs the extras `parity` and `test`, and an idle machine. Both files are CoNLL's columns, with tabs between them.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

import torch
import transformers
from absl import app, flags

from bert_zoo.fileio import files
from bert_zoo.runs import output_file
from tools.speed import race
from tools.studies import pytorch_tagger, pytorch_training

_TRAIN = flags.DEFINE_string("train", None, "The sentences to train on.", required=True)
_TEST = flags.DEFINE_string("test", None, "The sentences to score.", required=True)
_WORK = flags.DEFINE_string("work", None, "A folder for our model.", required=True)
_OUTPUT = flags.DEFINE_string("output", None, "A new JSON file for the figures.", required=True)
_MODEL = flags.DEFINE_string("model", "distilbert/distilbert-base-uncased", "A model on the Hugging Face hub.")
_STEPS = flags.DEFINE_integer("steps", 420, "Training steps.")

_BATCH_SIZE = 16
_RATE = 5e-5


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
    torch.manual_seed(0)
    train, test = pytorch_tagger.read(_TRAIN.value), pytorch_tagger.read(_TEST.value)
    names = sorted({tag for _, tags in train for tag in tags})
    collate = pytorch_tagger.Collator(transformers.AutoTokenizer.from_pretrained(_MODEL.value), names)
    model = transformers.AutoModelForTokenClassification.from_pretrained(_MODEL.value, num_labels=len(names))
    loader = torch.utils.data.DataLoader(train, _BATCH_SIZE, shuffle=True, collate_fn=collate, drop_last=True)
    started = time.perf_counter()
    pytorch_training.train(model, loader, _STEPS.value, _RATE)
    seconds = time.perf_counter() - started
    f1 = pytorch_tagger.f1_of_words(lambda batch: model(**batch).logits, test, collate)
    return {"f1": f1, "seconds": round(seconds, 1)}


def main(_: list[str]) -> None:
    output = output_file.claim(str(_OUTPUT.value), overwrite=False)
    results = {"format_version": 1, **race.machine(), "model": _MODEL.value, "steps": _STEPS.value}
    for name, train in {"ours": ours, "pytorch": pytorch}.items():
        results[name] = train()
        print(name, results[name], flush=True)
    files.write_json(output, results)


if __name__ == "__main__":
    app.run(main)
