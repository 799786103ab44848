"""Stores a `.keras` file and two stopped default runs: `python -m tools.make_unfinished_fixtures FOLDER`.

Run it on a release, before a default changes. The runs are given no optional flag, so they show that a run which was
begun under that release's defaults still ends where it would have ended then. With `long` after
the folder, it stores two runs on rows that are long and have near duplicates.
"""

import json
import os
import random
import shutil
import signal
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any
from unittest import mock

import keras
import numpy as np

import bert_zoo
import sflm_tf
from bert_zoo.training.metrics_log import MetricsLog

TOPICS = {"fruit": ["fig", "plum", "pear"], "animal": ["cat", "dog", "owl"]}
OTHER_WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "the", "it", "was", "is", "this", "about", ".", ":"]
# Four blocks, so that the default of training only the top three makes a difference.
SIZES = {
    "hidden_size": 4,
    "num_hidden_layers": 4,
    "num_attention_heads": 2,
    "intermediate_size": 4,
    "max_position_embeddings": 16,
    "initializer_range": 0.5,
}
KERAS_INPUTS = {"token_ids": [[2, 5, 7, 3]], "segment_ids": [[0, 0, 1, 1]], "padding_mask": [[1, 1, 1, 1]]}


def main(folder: Path) -> None:
    folder.mkdir(parents=True)
    os.chdir(folder)  # stored settings hold paths as they were given
    _write_texts()
    _write_starting_model()
    _write_runs("finetune", bert_zoo.finetune, train="many.csv", stop_at=50)
    _write_runs("sflm", sflm_tf.train, train="few.csv", unlabeled="pool.txt", stop_at=40)
    _write_keras_files()


def main_for_long_rows(folder: Path) -> None:
    folder.mkdir(parents=True)
    os.chdir(folder)
    _write_texts()
    _write_starting_model(SIZES | {"num_hidden_layers": 1, "max_position_embeddings": 320})
    generator = random.Random(0)
    texts = [(" ".join(generator.choices(words, k=300 if row < 2 else 6)), topic)
             for row in range(15) for topic, words in TOPICS.items()]  # fmt: skip
    rows = [f"{spelling},{topic}\n" for text, topic in texts for spelling in (text, text.upper())]
    Path("many.csv").write_text("text,label\n" + "".join(rows))
    Path("few.csv").write_text("text,label\n" + "".join(rows[:16]))
    Path("pool.txt").unlink()
    _write_runs("finetune", bert_zoo.finetune, train="many.csv", stop_at=50)
    _write_runs("sflm", sflm_tf.train, train="few.csv", dev="many.csv", stop_at=40)


def _write_texts() -> None:
    generator = random.Random(0)

    def sentence(topic: str) -> str:
        return " ".join(["the", *generator.choices(TOPICS[topic], k=generator.randint(1, 3))])

    words = [*OTHER_WORDS, *TOPICS, *TOPICS["fruit"], *TOPICS["animal"]]
    Path("vocab.txt").write_text("\n".join(words) + "\n")
    for name, rows_per_class in (("many.csv", 400), ("few.csv", 8)):
        rows = [f"{sentence(topic)},{topic}\n" for _ in range(rows_per_class) for topic in TOPICS]
        Path(name).write_text("text,label\n" + "".join(rows))
    Path("pool.txt").write_text("".join(f"{sentence(topic)} .\n" for _ in range(16) for topic in TOPICS))


def _write_starting_model(sizes: dict[str, Any] = SIZES) -> None:
    bert_zoo.data(input="pool.txt", vocab="vocab.txt", max_length=16, output="records")
    bert_zoo.pretrain(data="records", encoder="origin", set=sizes, steps=0, output="start")
    shutil.rmtree("records")
    Path("vocab.txt").unlink()
    _keep_only(Path("start"), "zoo.json", "model.safetensors", "vocab.txt")


def _write_runs(name: str, command: Callable[..., Any], stop_at: int, **inputs: str) -> None:
    """Leaves a run that Ctrl-C stopped at step `stop_at` in `name`, and an unbroken run's weights beside it."""
    command(model="start", output=f"{name}_finished", **inputs)
    _keep_only(Path(f"{name}_finished"), "model.safetensors")
    write = MetricsLog.write

    def write_then_interrupt(log: MetricsLog, step: int, figures: Mapping[str, float]) -> None:
        write(log, step, figures)
        if step == stop_at:
            signal.raise_signal(signal.SIGINT)

    try:
        with mock.patch.object(MetricsLog, "write", write_then_interrupt):
            command(model="start", output=name, **inputs)
    except KeyboardInterrupt:
        shutil.rmtree(Path(name, "tensorboard"))
    else:
        raise RuntimeError(f"The {name} run never logged step {stop_at}.")


def _write_keras_files() -> None:
    """A backbone on its own, and a user's model around another, with the outputs of each."""
    alone = bert_zoo.load("start").backbone
    inner = bert_zoo.build_encoder("rnn_in", **SIZES | {"num_hidden_layers": 2, "vocab_size": 8})
    inputs = {name: keras.Input((None,), dtype="int32", name=name) for name in KERAS_INPUTS}
    around = keras.Model(inputs, keras.layers.Dense(2)(inner(inputs)["pooled_output"]))
    alone.save("backbone.keras")
    around.save("own_model.keras")
    batch = {name: np.array(values, np.int32) for name, values in KERAS_INPUTS.items()}
    outputs = {
        "inputs": KERAS_INPUTS,
        "backbone.keras": alone(batch)["pooled_output"].numpy().tolist(),
        "own_model.keras": around(batch).numpy().tolist(),
    }
    Path("keras_outputs.json").write_text(json.dumps(outputs) + "\n")


def _keep_only(folder: Path, *names: str) -> None:
    for path in folder.iterdir():
        if path.is_dir():
            shutil.rmtree(path)
        elif path.name not in names:
            path.unlink()


if __name__ == "__main__":
    (main_for_long_rows if sys.argv[2:] == ["long"] else main)(Path(sys.argv[1]))
