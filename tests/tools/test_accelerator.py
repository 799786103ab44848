import json
import math
import os
import subprocess

import numpy as np
import pytest
import tensorflow as tf

import bert_zoo
import sflm_tf
from bert_zoo.corpus.batches import WorkerSlice
from bert_zoo.layers.base import stored_weights
from tests import helpers
from tools.accelerator import bundle as bundles
from tools.accelerator import feeds, recording, report, scored_rows
from tools.accelerator.bundle import Bundle
from tools.accelerator.studies import Run


def test_a_weight_comes_back_exact_if_small_in_float16_if_large_and_drawn_anew_if_random(tmp_path):
    bundle, random = Bundle(tmp_path), np.random.default_rng(0)
    small, large = random.normal(size=(4, 4)).astype(np.float32), random.normal(size=(300, 300)).astype(np.float32)

    def round_trip(values, draws):
        return bundle.weight(json.loads(json.dumps(bundle.put_weight(values, draws))))

    np.testing.assert_array_equal(round_trip(small, {}), small)
    np.testing.assert_array_equal(round_trip(large.T, {}), large.T.astype(np.float16))
    drawn = round_trip(large, {bundles.digest(large): {"stddev": 0.02}})
    assert np.abs(drawn).max() <= 0.04
    assert drawn.std() == pytest.approx(0.02 * 0.8796, rel=0.01)  # that of a normal which is cut at two deviations


def test_a_feed_gives_its_batches_back_and_stores_each_row_once(tmp_path):
    bundle = Bundle(tmp_path)
    numbers = np.random.default_rng(0).integers(5, size=(20, 3))
    view = {"token_ids": np.arange(20, dtype=np.int32).reshape(5, 4)[numbers], "labels": numbers % 2 == 0}
    feed = feeds.put(bundle, {"weak": view})
    given = list(feeds.batches(bundle, feed))
    for key, values in view.items():
        np.testing.assert_array_equal([batch[f"weak/{key}"] for batch in given], values)
    assert len(bundle.arrays(feed["weak"]["rows"])["labels"]) == 5


needs_jax = pytest.mark.skipif(not os.environ.get("BERT_ZOO_TEST_JAX"), reason="BERT_ZOO_TEST_JAX is not set")


def replayed_by_jax(runs, folder):
    """What was recorded of each run, and what came of each."""
    bundle = Bundle(folder)
    bundle.write_job("job", recording.record(bundle, runs))
    replay = ["-m", "tools.accelerator.replay", f"--bundle={folder}", f"--answers={folder}", "job"]
    subprocess.run([os.environ["BERT_ZOO_TEST_JAX"], *replay], cwd=helpers.ROOT, check=True)
    return bundle.read_job("job")["runs"], json.loads((folder / "job.json").read_text())


@needs_jax
def test_jax_repeats_the_losses_and_the_answers_of_the_commands(real, sample, tmp_path, monkeypatch):
    shared = {"steps": 12, "batch_size": 8, "learning_rate": 1e-2, "precision": "float32", "seed": 3}
    start = {"encoder": "origin", "set": helpers.TINY | helpers.NO_DROPOUT}
    task = {"task": "glue/wnli", "data_dir": real / "data/glue/WNLI"}
    tuning = shared | task | {"max_length": 32, "optimizer": "adamw"}
    runs = [
        Run("first", "pretrain", shared | start | {"data": sample / "records"}),
        Run("second", "finetune", tuning | start | {"vocab": sample / "vocab.txt"}, starts_from="first"),
    ]
    recorded, (first, second) = replayed_by_jax(runs, tmp_path)

    uniform = tf.random.stateless_uniform  # XLA draws other numbers from one key, so the masks must come from it too

    def drawn_by_xla(shape, key):
        return tf.function(lambda key: uniform(shape, key), jit_compile=True, autograph=False)(key)

    monkeypatch.setattr(
        tf.random, "stateless_uniform", lambda shape, key: (drawn_by_xla if len(shape) == 3 else uniform)(shape, key)
    )
    bert_zoo.pretrain(**runs[0].flags, log_steps=1, output=tmp_path / "first")
    model = bert_zoo.finetune(**tuning, model=tmp_path / "first", log_steps=1, output=tmp_path / "second")
    for replayed in (first, second):
        losses = [line["loss"] for line in helpers.metrics(tmp_path / replayed["name"])]
        np.testing.assert_allclose(replayed["losses"], losses, atol=1e-4)
    scores = report.scores(recorded[1], second["answers"])
    assert scores["dev"]["accuracy"] == pytest.approx(model.evaluate(**task)["accuracy"], abs=1e-4)


@needs_jax
def test_jax_chooses_the_step_and_gives_the_scores_that_an_experiment_does(real, hub, tmp_path, monkeypatch):
    monkeypatch.setattr(bundles, "_HALVED_FROM", math.inf)  # in float16, another row may pass the threshold
    flags = {"model": "hf://google/bert_uncased_L-2_H-128_A-2", "set": helpers.NO_DROPOUT, "precision": "float32"}
    flags |= {"tasks": ["fewshot/subj"], "methods": ["sflm"], "data_dir": [str(real / "data/lm-bff")]}
    flags |= {"published_splits": True, "score_rows": 300, "estimate_prior": False, "demonstrations": True, "draws": 2}
    flags |= {"steps": 24, "eval_steps": 4, "learning_rate": 3e-4}
    runs = [Run(f"run.{seed}", "experiment", flags | {"seeds": [seed]}, chooses_step=True) for seed in (13, 21)]
    recorded, results = replayed_by_jax(runs, tmp_path)
    expected = sflm_tf.experiment(**flags, seeds=[13, 21], output=tmp_path / "experiment")["runs"]
    chosen = [report.chosen(*each) for each in zip(recorded, results, strict=True)]
    assert any(each["chosen_step"] < 24 for each in chosen)
    for result, of_step, run in zip(results, chosen, expected, strict=True):
        assert [max(result["dev_accuracies"])] == run["dev_scores"]
        assert list(of_step["chosen_scores"]) == ["test"]
        accuracy = of_step["chosen_scores"]["test"]["accuracy"]
        assert accuracy == pytest.approx(run["scores"]["test"]["accuracy"], abs=1e-4)


def test_recorded_rows_get_the_scores_of_the_run_itself_and_the_peer_can_take_its_step(real, sample):
    pytorch_peer = pytest.importorskip("tools.accelerator.pytorch_peer")
    flags = {"task": "glue/wnli", "data_dir": real / "data/glue/WNLI", "vocab": sample / "vocab.txt", "max_length": 32}
    flags |= {"encoder": "origin", "set": helpers.TINY, "steps": 1, "precision": "float32", "xla": False}
    run = Run("run", "finetune", flags)
    training = recording.training_of(run)
    scored, truth = scored_rows.dev_rows(training, scored_rows.splits_of(run, training))
    batches = [dict(zip(scored, values, strict=True)) for values in zip(*scored.values(), strict=True)]
    answers = np.concatenate([scored_rows.answer(training.model, batch) for batch in batches])
    accuracy = report.scores(truth, answers.tolist())["dev"]["accuracy"]
    assert accuracy == pytest.approx(training.plan.evaluate()["accuracy"], abs=1e-4)

    weights = {name: {"shape": weight.shape} for name, weight in stored_weights(training.model).items()}
    peer = pytorch_peer.new_model(truth | {"encoder": training.card.encoder.to_dict(), "weights": weights})
    first = next(training.plan.batches(0, WorkerSlice()).as_numpy_iterator())
    assert pytorch_peer.trainer(peer)(pytorch_peer.tensors(first), 1e-3).isfinite()


def test_answers_are_scored_split_by_split_and_their_filler_is_not():
    run = {"targets": {"dev": [0, 1, 1], "other": [1, 0]}, "metrics": ["f1"]}
    scores = report.scores(run, [0, 1, 0, 1, 0, 1, 1, 1])
    assert {split: (each["accuracy"], each["f1"]) for split, each in scores.items()} == {
        "dev": (0.6667, 0.6667),
        "other": (1, 1),
    }


def test_a_report_keeps_the_earlier_runs_that_were_not_repeated():
    def run(case, seed, score):
        return {"case": case, "seed": seed, "scores": score}

    earlier = {"devices": ["a"], "runs": [run("rte", 0, 1), run("rte", 1, 2)]}
    assert report.added_to(earlier, {"devices": ["b"], "runs": [run("rte", 1, 4), run("cola", 0, 5)]}) == {
        "devices": ["a", "b"],
        "runs": [run("cola", 0, 5), run("rte", 0, 1), run("rte", 1, 4)],
    }
