"""How soon `efficient_pretrain` reaches the held-out loss of Google's recipe, and what each of its settings adds.

python -m tools.studies.pretraining_race --data=runs/zh64 --parts=race,changes --work=runs/race --output=race.json

Runs that `--work` already holds are not repeated. The part `timed` needs an idle machine.
"""

import importlib
import itertools
import json
import logging
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from absl import app, flags

import bert_zoo
from bert_zoo import tf_startup
from bert_zoo.fileio import files

_DATA = flags.DEFINE_string("data", None, "A folder of sentence pairs, from `bert-zoo data`.", required=True)
_WORK = flags.DEFINE_string("work", None, "The folder for the models.", required=True)
_OUTPUT = flags.DEFINE_string("output", None, "The JSON file that each part's figures are added to.", required=True)
_PARTS = flags.DEFINE_list("parts", ["race", "timed"], "Any of race, timed, tnews and changes, in that order.")
_WIDTH = flags.DEFINE_integer("width", 64, "The hidden size. Every encoder has two layers.")
_STEPS = flags.DEFINE_integer("steps", 4000, "The steps of Google's recipe.")
_RATES = flags.DEFINE_list("rates", ["1e-3", "2e-3", "4e-3"], "The learning rates at which Google's recipe is tried.")
_TNEWS = flags.DEFINE_string("tnews", None, "The folder of TNEWS, for the part of that name.")

Flags = dict[str, Any]
Results = dict[str, Any]

_EFFICIENT: Flags = {"config": "efficient_pretrain"}
_SHARES_OF_STEPS = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1)
_STEPS_OF_A_CHANGE = 500
_CHANGES: list[Flags] = [
    {},
    {"encoder": "origin"},
    {"encoder": "modern"},
    {"optimizer": "adam", "learning_rate": 2e-3},
    {"learning_rate": 4e-3},
    {"learning_rate": 16e-3},
    {"training_mask_rate": 0.15},
    {"dropout": True},
    {"next_sentence": True},
    {"adam_beta2": 0.999},
]


class Run(NamedTuple):
    flags: Flags
    loss: float  # the masked-LM loss on held-out documents, with Google's masking
    seconds: float  # of the training steps; only those of the part `timed` are meant to be compared


def _folder(typed: Flags) -> Path:
    return Path(_WORK.value) / "-".join(f"{name}={value}" for name, value in sorted(typed.items()))


def _pretrain(typed: Flags, output: Path | None = None) -> Run:
    output, width = output or _folder(typed), _WIDTH.value
    size = {"hidden_size": width, "num_hidden_layers": 2, "num_attention_heads": max(2, width // 64)}
    # The feed-forward layer of `modern` has three maps where the others have two.
    size["intermediate_size"] = width // 3 * 8 if typed.get("encoder") == "modern" else 4 * width
    steps = typed["steps"]
    bert_zoo.pretrain(data=_DATA.value, set=size, precision="float32", checkpoint_steps=steps, output=output, **typed)
    last_line = (output / "metrics.jsonl").read_text().splitlines()[-1]
    figures = json.loads(last_line)
    run = Run(typed, round(figures["eval_masked_lm_loss"], 3), round(figures["seconds"], 1))
    print(run, flush=True)
    return run


def _race(_: Results) -> Results:
    """Google's recipe at each rate, and then ever longer runs of ours until one is as good as the best of them."""
    googles = [
        _pretrain({"encoder": "origin", "steps": _STEPS.value, "learning_rate": float(rate)}) for rate in _RATES.value
    ]
    best = min(googles, key=lambda run: run.loss)
    ours = []
    for share in _SHARES_OF_STEPS:
        ours.append(_pretrain(_EFFICIENT | {"steps": round(share * _STEPS.value)}))
        if ours[-1].loss <= best.loss:
            break
    finalists = {"google": best._asdict(), "efficient": ours[-1]._asdict()}
    return {"tried": [run._asdict() for run in (*googles, *ours)], "finalists": finalists}


def _timed(results: Results) -> Results:
    """The race's two finalists once more, one after the other."""
    timed = {}
    for name, finalist in results["race"]["finalists"].items():
        with tempfile.TemporaryDirectory() as output:
            timed[name] = _pretrain(finalist["flags"], Path(output))._asdict()
    return timed


def _tnews(results: Results) -> list[Results]:
    """Each finalist's dev accuracy after an epoch of TNEWS, at two learning rates and with three seeds."""
    task: Flags = {"task": "clue/tnews", "data_dir": _TNEWS.value}
    scored = []
    for (name, finalist), rate in itertools.product(results["race"]["finalists"].items(), (5e-4, 1e-3)):
        model = _folder(finalist["flags"])
        recipe: Flags = {"epochs": 1, "batch_size": 64, "learning_rate": rate, "max_length": 64}
        accuracies = []
        for seed in range(3):
            output = model.with_name(f"{model.name}-tnews-{rate}-{seed}")
            bert_zoo.finetune(model=model, seed=seed, output=output, **task, **recipe)
            accuracies.append(bert_zoo.evaluate(model=output, **task)["accuracy"])
        scored.append({"recipe": name, "learning_rate": rate, "accuracies": accuracies})
    return scored


def _changes(_: Results) -> list[Results]:
    """The recipe as it is, and then with one setting changed at a time."""
    unchanged = _EFFICIENT | {"steps": _STEPS_OF_A_CHANGE}
    return [{"change": change, "loss": _pretrain(unchanged | change).loss} for change in _CHANGES]


def main(_: list[str]) -> None:
    with tf_startup.starting():
        importlib.import_module("keras")
    logging.getLogger("bert_zoo").disabled = True
    output = Path(_OUTPUT.value)
    results = files.read_json(output) if output.is_file() else {"data": Path(_DATA.value).name, "width": _WIDTH.value}
    parts = {"race": _race, "timed": _timed, "tnews": _tnews, "changes": _changes}
    for name in _PARTS.value:
        results[name] = parts[name](results)
        files.write_json(output, results)


if __name__ == "__main__":
    app.run(main)
