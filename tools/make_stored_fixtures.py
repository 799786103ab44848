"""Writes tiny files in today's formats: `python tools/make_stored_fixtures.py tests/store/version_N`.

Run it once, when a format's version rises. Earlier folders stay as they are, to show that they still open.
"""

import json
import os
import shutil
import sys
from pathlib import Path
from typing import Any

import bert_zoo
import sflm_tf
from bert_zoo.fileio import files, paths

SIZE = "{hidden_size: 4, num_hidden_layers: 2, num_attention_heads: 2, intermediate_size: 4, initializer_range: 1}"
DEPTH = "{num_hidden_layers: 1}"
WORDS = "[PAD] [UNK] [CLS] [SEP] [MASK] the cat is a fig plum ##s"
OPTIONS = {"dense": {"dense_mode": "concat"}}  # so that its own tensors are stored too
TASK = """files: {train: rows.csv, dev: rows.csv}
header: false
texts: [0]
label: 1
labels: [0, 1]
prompt: {template: '{text} is {mask}', words: [cat, fig]}
"""
READING = {
    "span.json": [{"context": "the cat is a fig", "qas": [{"id": "1", "question": "is", "answers": ["fig"]}]}],
    "c3.json": [[["the cat"], [{"question": "is", "choice": ["fig", "plum"], "answer": "fig"}], "1"]],
}
EXPERIMENT = "{model: run, tasks: task.yaml, data_dir: ., methods: lmbff, shots: 1, steps: 0}\n"


def main(folder: Path) -> None:
    folder.mkdir(parents=True)
    os.chdir(folder)  # stored settings hold paths as they were given
    Path("vocab.txt").write_text(WORDS.replace(" ", "\n") + "\n")
    Path("corpus.txt").write_text("the cat is a fig\nplums\n\na cat\nthe figs\n")
    Path("pairs.csv").write_text("text,text_pair,label\nthe cat,a fig,no\nplums,a plum,yes\n")
    Path("run.yaml").write_text(f"encoder: origin\nbatch_size: 2\nset: {SIZE[:-1]}, max_position_embeddings: 16}}\n")
    bert_zoo.data(input="corpus.txt", vocab="vocab.txt", max_length=8, output="records")
    bert_zoo.pretrain(config="run.yaml", data="records", steps=2, output="run")
    shutil.rmtree("run/tensorboard")
    models = {
        name: bert_zoo.finetune(
            config="run.yaml", encoder=name, set=OPTIONS.get(name), vocab="vocab.txt", train="pairs.csv", output=name
        )
        for name in bert_zoo.list()["encoders"]
    }
    prompt: dict[str, Any] = {
        "template": "*sent-_0*_is*mask**+sentl_1*",
        "label_words": "no:cat,yes:figs",
        "similarity_filter": "run",
    }
    models["prompt"] = sflm_tf.train(
        model="run", train="pairs.csv", demonstrations=True, steps=0, output="prompt", **prompt
    )
    Path("task.yaml").write_text(TASK)
    Path("rows.csv").write_text("the cat,0\na cat,0\ncats,0\na fig,1\nthe plum,1\nfigs,1\n")
    Path("experiment.yaml").write_text(EXPERIMENT)
    sflm_tf.experiment(config="experiment.yaml", seeds=1, output="experiment")
    for path in Path("experiment").iterdir():
        if path.name != "results.json":
            paths.delete(path)
    expected = {}
    for name, model in models.items():
        expected[name] = model.predict(["the cat is a fig"], ["plums"])[0]["probabilities"]
        for extra in ("checkpoints", "tensorboard", "run.json", "metrics.jsonl"):
            paths.delete(Path(name, extra))
    Path("expected.json").write_text(json.dumps(expected, indent=2) + "\n")
    _later_kinds()
    _comparison()


def _later_kinds() -> None:
    """Whole words, the other heads, a card beside foreign weights, and a benchmark."""
    bert_zoo.data(input="corpus.txt", vocab="vocab.txt", max_length=8, whole_word_masking=True, output="words")
    for name, content in READING.items():
        Path(name).write_text(json.dumps(content))
    small: dict[str, Any] = {"model": "run", "steps": 1, "batch_size": 2}
    models = {"multi_label": bert_zoo.finetune(**small, train="pairs.csv", multi_label=True, output="multi_label")}
    for style, file in (("span", "span.json"), ("question", "c3.json")):
        Path("reading.yaml").write_text(f"{{files: {{train: {file}, dev: {file}}}, reading: {{style: {style}}}}}")
        models[style] = bert_zoo.finetune(**small, task="reading.yaml", data_dir=".", output=style)
    models["tf1"] = bert_zoo.load(bert_zoo.convert(model="multi_label", to="tf1", output="tf1"))
    answers = {}
    for name, model in models.items():
        (answers[name],) = model.predict(["the"], ["a fig"], choices=[["cat", "plums"]] if name == "question" else None)
        for extra in ("checkpoints", "tensorboard", "run.json", "metrics.jsonl"):
            paths.delete(Path(name, extra))
    Path("answers.json").write_text(json.dumps(answers, indent=2) + "\n")
    Path("suite.yaml").write_text("{format: glue, settings: {steps: 1, batch_size: 2}, tasks: {task.yaml: {}}}\n")
    files.write_text(Path("task", "rows.csv"), Path("rows.csv").read_text())
    bert_zoo.benchmark(suite="suite.yaml", model="run", data_dir=".", output="benchmark")
    for name in ("benchmark/models", "reading.yaml", *READING):
        paths.delete(Path(name))


def _comparison() -> None:
    Path("compare.yaml").write_text(f"{{encoders: origin, model: run, train: rows.csv, dev: rows.csv, set: {DEPTH}}}\n")
    bert_zoo.compare(config="compare.yaml", seeds=1, output="comparison")
    for name in ("models", "report.html"):
        paths.delete(Path("comparison", name))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
