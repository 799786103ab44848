"""What several test files share: sample data, tiny models, and ways to run a command or a server."""

import base64
import contextlib
import dataclasses
import json
import os
import random
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import safetensors.numpy
import tensorflow as tf

import bert_zoo
from bert_zoo import kinds
from bert_zoo.encoders.backbone import Backbone
from bert_zoo.formatting.windows import QuestionAnsweringConfig
from bert_zoo.inference.loaded_model import LoadedModel
from bert_zoo.models.base import HeadedModel
from bert_zoo.models.pretrainer import Pretrainer
from bert_zoo.runs import output_folder
from bert_zoo.settings import encoder as encoder_settings
from bert_zoo.settings.resumable import Resumable
from bert_zoo.store import model_folder
from bert_zoo.store.stored_model import ModelCard
from bert_zoo.training.metrics_log import MetricsLog

ROOT = Path(__file__).parent.parent
TINY = {
    "hidden_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 24,
    "max_position_embeddings": 32,
}
ONE_BLOCK = TINY | {"num_hidden_layers": 1}
NO_DROPOUT = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
TOPICS = {"fruit": ["apple", "pear", "plum", "fig", "lime"], "动物": ["cat", "dog", "fox", "owl", "猫"]}
AWKWARD = ["", " ", "Café déjà vu", "猫和dog，", "fig 😀 plum", "nul\x00after", "[MASK] <mask> [SEP]", "cat " * 700]


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def exhaustive(*values):
    return pytest.param(*values, marks=pytest.mark.exhaustive)


def write_sample(folder):
    rng = random.Random(0)

    def sentence(topic):
        return " ".join(["the", *rng.choices(TOPICS[topic], k=rng.randint(1, 6)), "."])

    words = [*SPECIAL, "the", ".", "it", "is", "##s", "动", "物", "fruit", *TOPICS["fruit"], *TOPICS["动物"]]
    (folder / "vocab.txt").write_text("\n".join(words) + "\n")
    documents = ("\n".join(sentence(topic) for _ in range(5)) for topic in [*TOPICS] * 8)
    (folder / "corpus.txt").write_text("\n\n".join(documents))
    train = [f"{sentence(topic)},{topic}\n" for topic in TOPICS for _ in range(32)]
    dev = [f"{sentence(topic)},{topic}\n" for topic in TOPICS for _ in range(11)]
    dev = [row.replace(".,", ". .,") if row in train else row for row in dev]  # or it would not be scored
    more_dev = dev + [row.replace(".,", ". . .,") for row in dev]  # enough rows to choose a step
    for name, rows in (("train", train), ("dev", dev), ("more_dev", more_dev)):
        (folder / f"{name}.csv").write_text("text,label\n" + "".join(rows))
    rows = (f"{sentence(a)},{sentence(b)},{int(a == b)}\n" for a in TOPICS for b in [*TOPICS] * 4)
    (folder / "pairs.csv").write_text("text,text_pair,label\n" + "".join(rows))


def write_conll(path, sentences=40):
    """Sentences of fruit, in which each run of animals is an entity of the type `pet`, and each lime a `citrus`."""
    chance, lines = random.Random(0), []
    for _ in range(sentences):
        previous = None
        for word in chance.choices([*TOPICS["fruit"], "cat", "dog"], k=chance.randrange(3, 12)):
            label = {"cat": "pet", "dog": "pet", "lime": "citrus"}.get(word)
            prefix = "I" if label == previous == "pet" else "B"
            lines.append(f"{word}\t{prefix}-{label}" if label else f"{word}\tO")
            previous = label
        lines.append("")
    path.write_text("\n".join(lines))
    return path


def write_reading_tasks(folder, filler=0):
    """Files for clue/cmrc2018, clue/c3 and clue/chid. In each, the answer is the one animal among fruit.

    The passages and documents of the first two get `filler` more words.
    """
    rng, spans, documents, lines, answers = random.Random(0), [], [], [], {}
    for number in range(64):
        text, animal = rng.choices(TOPICS["fruit"], k=filler + rng.randint(4, 30)), rng.choice(TOPICS["动物"])
        text.insert(rng.randint(0, len(text)), animal.title())
        answer = {"text": animal.title(), "answer_start": " ".join(text).index(animal.title()) + number % 2}
        spans.append({"context": " ".join(text), "qas": [{"id": f"Q{number}", "question": "it", "answers": [answer]}]})
        choices = rng.sample([animal, *rng.sample(TOPICS["fruit"], 1 + number % 3)], 2 + number % 3)
        documents.append([text[: filler + 3], [{"question": "it", "choice": choices, "answer": animal}], str(number)])
        lines.append({"content": [f"the #idiom{number:06}# is"], "candidates": choices})
        answers[f"#idiom{number:06}#"] = choices.index(animal)
    for split in ("train", "dev"):
        for name, content in {
            f"cmrc2018/{split}.json": json.dumps({"data": [{"paragraphs": spans}]}),
            f"c3/c3-d-{split}.json": json.dumps(documents, indent=1),
            f"chid/{split}.json": "\n".join(map(json.dumps, lines)),
            f"chid/{split}_answer.json": json.dumps(answers),
        }.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(content)


def weights(folder):
    return safetensors.numpy.load_file(Path(folder) / "model.safetensors")


def changed_encoder_tensors(start, output):
    before, after = weights(start), weights(output)
    return [name for name in after if name.startswith("encoder/") and (after[name] != before[name]).any()]


def assert_same_weights(first, second, tolerance=0.0):
    first, second = weights(first), weights(second)
    assert first.keys() == second.keys()
    for name in first:
        np.testing.assert_allclose(first[name], second[name], rtol=0, atol=tolerance, err_msg=name)


def json_lines(text):
    return [json.loads(line) for line in text.split("\n") if line]


def metrics(folder):
    return json_lines((Path(folder) / "metrics.jsonl").read_text())


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def randomize(model, scale=0.3):
    """Large weights and non-zero biases: zero biases would hide a leak from the padding."""
    rng = np.random.default_rng(0)
    for weight in model.weights:
        weight.assign(rng.normal(weight.name == "gamma", scale, weight.shape))
    return model


KINDS = {
    "pretrained": {},
    "classifier": {"kind": "classifier", "labels": ("a", "b", "c")},
    "regression": {"kind": "classifier"},
    "multi_label": {"kind": "multi_label", "labels": ("a", "b", "c"), "separator": "|"},
    "span": {"kind": "reader", "reading": QuestionAnsweringConfig(style="span", stride=8)},
    "question": {"kind": "reader", "reading": QuestionAnsweringConfig(style="question")},
    "blank": {"kind": "reader", "reading": QuestionAnsweringConfig(style="blank"), "blank_as_pair": True},
}


def random_model(folder, tokenizer, kind, encoder="origin", **changes):
    """Stores an untrained model of one of `KINDS`. All but a plain classifier take pairs."""
    settings = encoder_settings.resolve(encoder, TINY | {"vocab_size": tokenizer.size} | changes)
    card = ModelCard(encoder=settings, tokenizer=tokenizer, max_length=32, **KINDS[kind])
    if kinds.has_task_head(card):
        card = dataclasses.replace(card, template=card.plain_template(kind != "classifier"))
        model = kinds.of(card).build(Backbone(settings), kinds.of(card).formatter(32))
    else:
        model = Pretrainer(Backbone(settings))
    model_folder.write(folder, card, randomize(model))
    return folder


def head_outputs(source, texts, pairs):
    """A batch, and the raw outputs of a stored model's heads on it, in the order that other libraries give them."""
    model = LoadedModel(str(source))
    batch = bert_zoo.load(source).tokenize(texts, pairs)
    if not model.has_task_head:
        both = Pretrainer(model.backbone)
        model.stored.load_into(both)
        states = model.backbone(batch)
        words = both.masked_lm(tf.reshape(states["sequence_output"], [-1, 16]), model.backbone.embeddings.words)
        outputs = [tf.reshape(words, [*batch["token_ids"].shape, -1]), both.next_sentence(states["pooled_output"])]
    else:
        logits = model.predictor.model(batch)
        outputs = tf.unstack(logits, axis=1) if logits.ndim == 3 else [logits]  # a span's starts, then its ends
    return {key: value.numpy() for key, value in batch.items()}, [value.numpy() for value in outputs]


def assert_close_where_real(theirs, ours, mask, tolerance=1e-4):
    real = mask if ours.shape[:2] == mask.shape else ...
    np.testing.assert_allclose(theirs.reshape(ours.shape)[real], ours[real], rtol=0, atol=tolerance)


def assert_same_model(first, second, texts, pairs):
    cards = [LoadedModel(str(source)).card for source in (first, second)]
    assert len({(card.kind, card.labels, card.template, card.reading, card.separator) for card in cards}) == 1
    (_, first_outputs), (_, second_outputs) = head_outputs(first, texts, pairs), head_outputs(second, texts, pairs)
    for ours, theirs in zip(first_outputs, second_outputs, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-6)


def after_step(monkeypatch, number, act):
    """Calls `act` once that step has been logged."""
    write = MetricsLog.write

    def write_then_act(self, step, figures):
        write(self, step, figures)
        if step == number:
            act()

    monkeypatch.setattr(MetricsLog, "write", write_then_act)


def stop_after(monkeypatch, last):
    """Breaks training off with no chance to save."""

    def stop():
        raise KeyboardInterrupt

    after_step(monkeypatch, last, stop)


@contextlib.contextmanager
def watching_steps(monkeypatch, compiled=False):
    """Yields a list of the batch and the graph of each trace of a training step."""
    step, traced = HeadedModel.train_step, []

    def watched(self, batch):
        assert (tf.__internal__.get_enclosing_xla_context() is not None) == compiled
        traced.append((batch, tf.compat.v1.get_default_graph()))
        return step(self, batch)

    with monkeypatch.context() as patch:
        patch.setattr(HeadedModel, "train_step", watched)
        yield traced


def command_line(program, command, flags):
    return [sys.executable, "-m", program, command, *_spelled(flags)]


def _spelled(flags):
    def spell(value):
        if isinstance(value, dict):
            return ",".join(f"{key}={item}" for key, item in value.items())
        return str(value)

    return [f"--{name}={spell(value)}" for name, value in flags.items()]


class Result(NamedTuple):
    status: int
    out: str
    err: str

    def refused(self, *phrases):
        """Checks for status 2 and one message, which holds every phrase."""
        assert self.status == 2, self.err
        (message,) = (line for line in self.err.splitlines() if line.startswith("error: "))
        for phrase in phrases:
            assert str(phrase) in message
        assert self.out == ""


def run_main(main, capsys, arguments, flags):
    capsys.readouterr()
    return Result(main([*arguments, *_spelled(flags)]), *capsys.readouterr())


def serve(requests, text_ops=True, environment=None):
    """Answers (export folder, inputs[, signature]) requests in a new process that cannot import this package.

    With `text_ops` false, that process has no op of tensorflow-text. An export that it cannot load gets an `error`.
    """
    command = [sys.executable, Path(__file__).with_name("serve_export.py"), *([] if text_ops else ["--no-text-ops"])]
    requests = [[str(folder), *rest] for folder, *rest in requests]
    payload = json.dumps(requests, default=lambda value: {"b64": base64.b64encode(value).decode()})
    variables = os.environ | (environment or {})
    done = subprocess.run(command, input=payload, capture_output=True, text=True, check=False, env=variables)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def assert_served(served, answers):
    """Checks an export's outputs against what `predict` gave for the same rows."""
    if "entities" in answers[0]:
        assert served["entity_count"] == [len(answer["entities"]) for answer in answers]
        for row, answer in enumerate(answers):
            for column, entity in enumerate(answer["entities"]):
                assert {name: served[f"entity_{name}"][row][column] for name in entity} == pytest.approx(
                    entity, abs=1e-5
                )
        return
    for name in answers[0].keys() - {"labels", "confidence"}:  # these follow from `label` and `probabilities`
        assert len(served[name]) == len(answers)
        for served_value, answer in zip(served[name], answers, strict=True):
            expected = list(answer[name].values()) if isinstance(answer[name], dict) else answer[name]
            if isinstance(expected, str | int):
                assert served_value == expected
                continue
            if isinstance(expected, list):  # a missing choice has probability 0
                expected = expected + [0.0] * (len(served_value) - len(expected))
            np.testing.assert_allclose(served_value, expected, rtol=0, atol=1e-5)


def claim(folder, command="toy", fingerprints=None, overwrite=False, inputs=()):
    """Claims a folder for a command that has no settings of its own."""
    return output_folder.claim(Resumable(output=str(folder), overwrite=overwrite), command, fingerprints or {}, inputs)


def store_as_version_1(folder, without=(), **notes):
    """Rewrites a folder's run.json in the first format, as a release that lacked some settings would have had it."""
    run = json.loads((folder / "run.json").read_text())
    left_out = {*without, "steps"} if "steps" in notes else set(without)
    identity = {name: value for name, value in (run["settings"] | run["fingerprints"]).items() if name not in left_out}
    old = {"format_version": 1, "command": run["command"], "identity": identity, "notes": notes}
    (folder / "run.json").write_text(json.dumps(old))
