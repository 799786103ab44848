"""`finetune` with no flags, beside a grid of learning rates and epochs that a user might set by hand.

python -m tools.studies.hand_set --train=train.csv --test=test.csv --output=hand-set.json
"""

import itertools
import logging
from pathlib import Path
from typing import Any

from absl import app, flags

import bert_zoo
from tools.studies import runner

_TRAIN = flags.DEFINE_string("train", None, "The labelled rows to train on.", required=True)
_TEST = flags.DEFINE_string("test", None, "The labelled rows to score.", required=True)
_OUTPUT = flags.DEFINE_string("output", None, "The JSON file for each run's accuracy.", required=True)
_MODEL = flags.DEFINE_string("model", "hf://google/bert_uncased_L-2_H-128_A-2", "The model to fine-tune.")
_RATES = flags.DEFINE_list("rates", ["1e-4", "5e-4", "2e-3"], "The learning rates of the grid.")
_EPOCHS = flags.DEFINE_list("epochs", ["20", "60"], "The epochs of the grid.")
_SEEDS = flags.DEFINE_integer("seeds", 3, "How many seeds each point is run with.", lower_bound=1)


def _measure(flags: dict[str, Any]) -> dict[str, Any]:
    models = (
        bert_zoo.finetune(model=_MODEL.value, train=_TRAIN.value, seed=seed, **flags) for seed in range(_SEEDS.value)
    )
    return {"accuracies": [model.evaluate(_TEST.value)["accuracy"] for model in models]}


def main(_: list[str]) -> None:
    logging.getLogger("bert_zoo").disabled = True
    grid = itertools.product(map(float, _RATES.value), map(float, _EPOCHS.value))
    cases = [{"flags": typed} for typed in [{}, *({"learning_rate": rate, "epochs": epochs} for rate, epochs in grid)]]
    runner.run(Path(_OUTPUT.value), cases, _measure, model=_MODEL.value, train=Path(_TRAIN.value).name)


if __name__ == "__main__":
    app.run(main)
