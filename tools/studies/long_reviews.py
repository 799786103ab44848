"""Sets `--long_text=windows` against the first 128 tokens, on IMDb's reviews. It resumes.

python -m tools.studies.long_reviews --train=dev.json --test=test.json --work=runs/imdb --output=long-text.json

Each file is one JSON object, from an id to a review's `ori` and `label`. `--timed` also times `predict` on longer and
longer texts, for which the machine should be idle.
"""

import functools
import json
import timeit
from pathlib import Path
from typing import Any

from absl import app, flags

import bert_zoo
from bert_zoo import tf_startup
from bert_zoo.fileio import files
from bert_zoo.runs import output_file
from tools.speed import race

_TRAIN = flags.DEFINE_string("train", None, "The reviews to train on.", required=True)
_TEST = flags.DEFINE_string("test", None, "The reviews to score.", required=True)
_WORK = flags.DEFINE_string("work", None, "A folder for the models.", required=True)
_OUTPUT = flags.DEFINE_string("output", None, "A new JSON file for the scores.", required=True)
_MODEL = flags.DEFINE_string("model", "hf://sentence-transformers/all-MiniLM-L6-v2", "The model to start from.")
_SEEDS = flags.DEFINE_list("seeds", "0,1,2", "The seeds to train with.")
_RATE = flags.DEFINE_float("learning_rate", None, "The peak learning rate. Default: that of `finetune`.")
_TIMED = flags.DEFINE_bool("timed", False, "Whether to time `predict` at the end.")

_RECIPE: dict[str, Any] = {"epochs": 2, "batch_size": 16, "max_length": 128, "dev_fraction": 0}

_TIMED_WORDS = (230, 460, 1150, 2300)  # the mean length of a review, and 2, 5 and 10 times that
_TIMED_TEXTS = 16


def read(path: object) -> list[dict[str, str]]:
    reviews = json.loads(Path(str(path)).read_text())
    return [{"text": review["ori"], "label": review["label"]} for review in reviews.values()]


def seconds_by_length(model: "bert_zoo.Model", reviews: list[dict[str, str]]) -> dict[int, float]:
    """For each number of words, the shortest of three times that `predict` takes on reviews joined to that length."""
    words = " ".join(review["text"] for review in reviews).split()
    seconds = {}
    for length in _TIMED_WORDS:
        texts = [" ".join(words[start : start + length]) for start in range(0, _TIMED_TEXTS * length, length)]
        times = timeit.repeat(functools.partial(model.predict, texts), number=1, repeat=3)
        seconds[length] = round(min(times), 2)
    return seconds


def main(_: list[str]) -> None:
    output = output_file.claim(str(_OUTPUT.value), overwrite=False)
    with tf_startup.starting():
        import tensorflow  # noqa: F401

    train, test = read(_TRAIN.value), read(_TEST.value)
    accuracies: dict[Any, list[float]] = {"start": [], "windows": []}
    seeds = [int(seed) for seed in _SEEDS.value]
    recipe: dict[str, Any] = _RECIPE | {"learning_rate": _RATE.value}
    for seed in seeds:
        for long_text, scores in accuracies.items():
            folder = Path(str(_WORK.value), f"{long_text}-{seed}")
            model = bert_zoo.finetune(
                model=_MODEL.value, train=train, long_text=long_text, seed=seed, output=folder, **recipe
            )
            scores.append(model.evaluate(test)["accuracy"])
            print(long_text, seed, scores[-1], flush=True)
    results = {
        "format_version": 1,
        **race.machine(),
        "model": _MODEL.value,
        "recipe": recipe,
        "seeds": seeds,
        "accuracy": accuracies,
    }
    if _TIMED.value:
        results["seconds_by_words"] = seconds_by_length(model, test)  # the last model reads windows
    files.write_json(output, results, compact=True)


if __name__ == "__main__":
    app.run(main)
