"""Stores what a release writes, for tests/store/ to open with later ones: `python -m tools.fixtures FOLDER PART...`.

The part `runs` has a stopped and a finished run of every command that resumes. They are given few flags, so that they
rest on the release's defaults. The part `models` has tiny models with their answers, and needs the extra `parity`.
"""

import contextlib
import itertools
import json
import random
import shutil
import signal
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import bert_zoo
import sflm_tf
from bert_zoo.training.metrics_log import MetricsLog
from bert_zoo.workflows import data

_TOPICS = {"fruit": ["fig", "plum", "pear"], "animal": ["cat", "dog", "owl"]}
_OTHER_WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "the", "it", "was", "is", "this", "about", ".", ":"]
_SIZES = {
    "hidden_size": 4,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 4,
    "max_position_embeddings": 16,
    "initializer_range": 0.5,
}
_TASK = """files: {train: many.csv, dev: few.csv}
texts: [text]
label: label
labels: [fruit, animal]
max_length: 16
prompt: {template: '{text} is {mask}', words: [fig, cat]}
"""
_FAMILIES = ("xlm-roberta", "distilbert", "mpnet", "modernbert", "electra", "convbert")


class _Run(NamedTuple):
    function: str
    flags: dict[str, Any]
    stop_at: (
        int | None
    )  # how many lines of metrics it logs before Ctrl-C, over all its models; None if it saves no step


_FEW_SHOT = {"model": "start", "train": "few.csv", "unlabeled": "pool.txt"}
_STUDY = {"model": "start", "seeds": [0, 1]}
_BLANKS = {"model": "start", "data_dir": ".", "max_length": 16, "steps": 10, "learning_rate": 0.01, "log_steps": 5}
_GOOGLE = {
    "bert_config_file": "google/bert_config.json",
    "vocab_file": "google/vocab.txt",
    "max_seq_length": 16,
    "do_train": True,
    "log_steps": 5,
}
_RUNS = {
    "data": _Run("bert_zoo.data", {"input": "corpus.txt", "vocab": "start", "max_length": 16}, 0),
    "pretrain": _Run("bert_zoo.pretrain", {"model": "start", "data": "data_finished", "steps": 60}, 1),
    "learned_vocabulary": _Run("bert_zoo.finetune", {"encoder": "origin", "set": _SIZES, "train": "many.csv"}, 3),
    "regression": _Run("bert_zoo.finetune", {"model": "start", "train": "scores.csv", "regression": True}, 1),
    "blanks": _Run("bert_zoo.finetune", _BLANKS | {"task": "clue/chid", "data_dir": "chid"}, 1),
    "blanks_benchmark": _Run("bert_zoo.benchmark", _BLANKS | _STUDY | {"suite": "clue", "tasks": "chid"}, 1),
    "distill": _Run("bert_zoo.distill", {"model": "regression_finished", "input": "pool.txt", "log_steps": 10}, 3),
    "sflm": _Run("sflm_tf.train", _FEW_SHOT, 7),
    "combined": _Run("sflm_tf.train", _FEW_SHOT | {"sentence_model": "start"}, 7),
    "embedding": _Run("sflm_tf.train", _FEW_SHOT | {"contrastive_steps": 4}, None),
    "pet": _Run("sflm_tf.train", _FEW_SHOT | {"method": "pet", "steps": 20}, 5),
    "benchmark": _Run("bert_zoo.benchmark", _STUDY | {"suite": "suite.yaml", "data_dir": ".", "log_steps": 5}, 5),
    "compare": _Run("bert_zoo.compare", _STUDY | {"encoders": "origin", "train": "many.csv", "log_steps": 5}, 7),
    "experiment": _Run(
        "sflm_tf.experiment",
        _STUDY | {"tasks": "task.yaml", "data_dir": "task", "methods": "lmbff", "keep_models": True},
        15,
    ),
    "split": _Run("sflm_tf.split", {"input": "many.csv"}, None),
    "run_pretraining": _Run(
        "bert_zoo.run_pretraining",
        _GOOGLE | {"input_file": "google.tfrecord", "num_train_steps": 20, "num_warmup_steps": 2},
        3,
    ),
    "run_classifier": _Run("bert_zoo.run_classifier", _GOOGLE | {"task_name": "cola", "data_dir": "cola"}, 2),
    "relabel": _Run("bert_zoo.relabel", {"model": "start", "input": "many.csv", "folds": 2, "log_steps": 2}, 5),
}


def write_runs() -> None:
    """Leaves each run in NAME as it was stopped, and in NAME_finished as it ends. runs.json has their commands."""
    for name, run in _RUNS.items():
        package, _, command = run.function.partition(".")
        function = getattr({"bert_zoo": bert_zoo, "sflm_tf": sflm_tf}[package], command)
        output = "output_dir" if command.startswith("run_") else "output"
        function(**run.flags, **{output: f"{name}_finished"})
        if run.stop_at is None:
            continue
        try:
            with _stopping(run.stop_at):
                function(**run.flags, **{output: name})
        except KeyboardInterrupt:
            continue
        raise RuntimeError(f"The run {name} ended before it could be stopped.")
    commands = {name: {"function": run.function, "flags": run.flags} for name, run in _RUNS.items()}
    Path("runs.json").write_text(json.dumps(commands, indent=2) + "\n")


def _stopping(logged_lines: int) -> contextlib.AbstractContextManager[Any]:
    if not logged_lines:
        return mock.patch.object(data, "_write_manifest", side_effect=KeyboardInterrupt)
    write, count = MetricsLog.write, itertools.count(1)

    def write_then_interrupt(log: MetricsLog, step: int, figures: Mapping[str, float]) -> None:
        write(log, step, figures)
        if next(count) == logged_lines:
            signal.raise_signal(signal.SIGINT)

    return mock.patch.object(MetricsLog, "write", write_then_interrupt)


def write_models() -> None:
    """Leaves a model of each encoder, kind and family. answers.json has what each says of one text."""
    from tests.parity import tiny_checkpoints

    Path("tagged.conll").write_text("the O\ncat B-X\nfig I-X\n")
    flags_by_name: dict[str, dict[str, Any]] = {
        "multi_label": {"multi_label": True},
        "windows": {"long_text": "windows"},
        "tagger": {"tagging": True, "train": "tagged.conll"},
    }
    for encoder in bert_zoo.list()["encoders"]:
        flags_by_name[encoder] = {"encoder": encoder, "set": _SIZES | {"num_hidden_layers": 2}, "model": None}
    for name, flags in flags_by_name.items():
        flags = {"model": "start", "train": "few.csv"} | flags
        bert_zoo.finetune(**flags, steps=1, output=name)
        shutil.rmtree(Path(name, "checkpoints"))
    for family in _FAMILIES:
        tiny_checkpoints.save(Path("source"), family, "SequenceClassification")
        bert_zoo.convert(model="source", to="zoo", output=f"from_{family}")
        shutil.rmtree("source")
    text, names = "The cat is a fig, 猫 plums", [*flags_by_name, *(f"from_{family}" for family in _FAMILIES)]
    answers = {name: bert_zoo.load(name).predict([text])[0] for name in names}
    Path("answers.json").write_text(json.dumps({"text": text, "answers": answers}, indent=2) + "\n")


def _write_inputs() -> None:
    """The texts, a task, a suite, and the untrained model `start`."""
    generator = random.Random(0)

    def sentence(topic: str) -> str:
        return " ".join(["the", *generator.choices(_TOPICS[topic], k=generator.randint(1, 5))])

    def table(rows_a_class: int, labels: tuple[object, ...]) -> str:
        label_of = dict(zip(_TOPICS, labels, strict=True))
        rows = (f"{sentence(topic)},{label_of[topic]}\n" for _ in range(rows_a_class) for topic in _TOPICS)
        return "text,label\n" + "".join(rows)

    def blank(number: int) -> str:
        content = f"{sentence([*_TOPICS][number % 2])} #idiom# ."
        return json.dumps({"id": number, "content": content, "candidates": ["fig", "cat"], "answer": number % 2})

    texts = {
        "vocab.txt": "\n".join([*_OTHER_WORDS, *_TOPICS, *itertools.chain(*_TOPICS.values())]) + "\n",
        "corpus.txt": "\n".join(f"{sentence(topic)}\n{sentence(topic)}\n" for topic in [*_TOPICS] * 8),
        "pool.txt": "".join(f"{sentence(topic)} .\n" for topic in [*_TOPICS] * 16),
        "many.csv": table(80, (*_TOPICS,)),
        "few.csv": table(8, (*_TOPICS,)),
        "scores.csv": table(16, (10, 50)),
        "task.yaml": _TASK,
        "suite.yaml": "{format: glue, tasks: {task.yaml: {}}}\n",
    }
    texts |= dict.fromkeys(("chid/train.json", "chid/dev.json"), "".join(f"{blank(row)}\n" for row in range(32)))
    for name, text in (texts | {f"task/{name}": texts[name] for name in ("many.csv", "few.csv")}).items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    bert_zoo.data(input="corpus.txt", vocab="vocab.txt", max_length=16, output="records")
    bert_zoo.pretrain(data="records", encoder="origin", set=_SIZES, steps=0, output="start")
    shutil.rmtree("records")
    _write_google_inputs()


def _write_google_inputs() -> None:
    bert_zoo.convert(model="start", to="tf1", output="google")
    bert_zoo.create_pretraining_data(
        input_file="corpus.txt", vocab_file="vocab.txt", output_file="google.tfrecord", max_seq_length=16, dupe_factor=2
    )
    rows = (line.split(",") for line in Path("many.csv").read_text().splitlines()[1:])
    Path("cola").mkdir()
    Path("cola/train.tsv").write_text("".join(f"x\t{int(topic == 'fruit')}\t\t{text}\n" for text, topic in rows))


def main(folder: str, *parts: str) -> None:
    Path(folder).mkdir(parents=True)
    with contextlib.chdir(folder):  # stored settings hold paths as they were given
        _write_inputs()
        for part in parts:
            {"runs": write_runs, "models": write_models}[part]()
        for curves in list(Path().rglob("tensorboard")):  # the names of these files hold the machine's
            shutil.rmtree(curves)


if __name__ == "__main__":
    main(*sys.argv[1:])
