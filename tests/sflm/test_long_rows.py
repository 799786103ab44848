"""A run on long rows does about as much work as one on rows of the usual length."""

import json

import numpy as np
import pytest
import tensorflow as tf

import sflm_tf
from bert_zoo.training import loop
from sflm_tf.methods import embedding, joint_labels
from tests import helpers
from tools import stopping


@pytest.fixture(scope="module")
def model(words, tmp_path_factory):
    return helpers.random_model(tmp_path_factory.mktemp("long"), words, "pretrained", max_position_embeddings=1024)


def flags_for(tokens, model, output, pool_rows):
    """Rows that have so many `tokens` with their special tokens and the room for a template."""
    labelled = [{"text": f"{word} " * (tokens - 20), "label": word} for word in ("fig", "cat")]
    pool = [{"text": "fig " * (tokens - 20)}] * pool_rows
    return {"model": model, "train": labelled, "unlabeled": pool, "template": "{mask} {text}", "output": output}


def planned_steps(flags):
    """Those of a prompt's run, which is stopped once it has stored its settings."""
    stopping.arguments_at(loop.Loop, "run", lambda: sflm_tf.train(**flags))
    return json.loads((flags["output"] / "run.json").read_text())["settings"]["steps"]


@pytest.mark.parametrize(
    ("tokens", "changes", "steps"),
    [(128, {}, 80), (256, {}, 40), (1024, {}, 20), (256, {"max_length": 128}, 80), (256, {"unlabeled": None}, 80)],
)
def test_a_prompt_with_a_pool_takes_fewer_steps_on_longer_rows(model, tmp_path, tokens, changes, steps):
    assert planned_steps(flags_for(tokens, model, tmp_path, pool_rows=4) | changes) == steps


@pytest.mark.parametrize(("is_of_a_release", "pool_rows", "first_steps"), [(False, 500, 20), (True, 1000, 40)])
def test_combined_labels_less_of_a_long_pool_unless_a_release_began_the_run(
    model, tmp_path, monkeypatch, is_of_a_release, pool_rows, first_steps
):
    flags = flags_for(256, model, tmp_path, pool_rows=1100) | {"method": "combined", "sentence_model": model}
    asked = []

    def first_prompt(settings, data, _start, pool):
        asked.append((len(pool), joint_labels.first_prompt_steps(settings, data)))
        return np.zeros((len(pool), 2))

    monkeypatch.setattr(joint_labels, "first_prompt_logits", first_prompt)
    assert planned_steps(flags) == 63  # one pass over 502 rows
    run = json.loads((tmp_path / "run.json").read_text())
    assert run["settings"]["contrastive_steps"] == 0
    if is_of_a_release:
        del run["settings"]["row_cost"], run["reasons"]["row_cost"]
        (tmp_path / "run.json").write_text(json.dumps(run))
        planned_steps(flags)
    assert asked[-1] == (pool_rows, first_steps)


def test_tuning_reads_all_of_a_long_text_in_spans_of_the_usual_length(model, words, tmp_path, monkeypatch):
    batches = []
    monkeypatch.setattr(loop, "train_in_memory", lambda _model, _title, make, _steps: batches.extend(make()))
    labelled = [{"text": "the " * 200 + f"{word} " * 50, "label": str(row)} for row, word in enumerate(("fig", "cat"))]
    sflm_tf.train(model=model, train=labelled, method="embedding", contrastive_steps=4, output=tmp_path)
    assert {batch["token_ids"].shape[1] for batch in batches} == {128}
    (last_word,) = words.leading_ids(tf.constant(["fig"]), 1).flat_values.numpy()
    assert len({int(np.sum(row == last_word)) for batch in batches for row in batch["token_ids"].numpy()}) > 4


def test_a_linear_head_and_suggest_read_the_same_part_of_a_long_pool(model, tmp_path, monkeypatch):
    monkeypatch.setattr(embedding.defaults, "MOST_EMBEDDED_ROWS", 120)
    pool = [{"text": "fig " * row + "cat " * (252 - row)} for row in range(1, 200)]
    flags = flags_for(272, model, tmp_path / "run", 0) | {"unlabeled": pool, "method": "embedding", "template": None}
    read, of_pool = [], embedding.vectors.Encoder.of_pool
    monkeypatch.setattr(
        embedding.vectors.Encoder, "of_pool", lambda self, rows: read.append(rows) or of_pool(self, rows)
    )
    sflm_tf.train(**flags)
    sflm_tf.suggest(model=flags["output"], unlabeled=pool, output=tmp_path / "sheet.csv")
    assert [len(rows) for rows in read if rows] == [60, 60]
    assert read[-2] == read[-1]
