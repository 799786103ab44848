"""Whole runs of `sflm train` on a tiny model."""

import json

import numpy as np
import pytest

import bert_zoo
import sflm_tf
from bert_zoo.fileio import files
from bert_zoo.inference.predictor import Predictor
from bert_zoo.settings import schema
from sflm_tf import reading
from sflm_tf.methods import pet
from sflm_tf.methods.base import Method
from sflm_tf.settings import TrainSettings
from tests import helpers
from tests.fileio.planted import Planted, unrecorded
from tests.sflm import user_inputs


@pytest.mark.slow
def test_two_files_become_an_export_that_answers_as_predict_does(sample, pretrained, classifier, pool, sflm, tmp_path):
    flags = {"model": pretrained, "train": sample / "train.csv", "unlabeled": pool, "learning_rate": 3e-3}
    flags |= {"batch_size": 16, "mu": 1, "steps": 200}  # the tiny model knows nothing to begin with
    result = sflm("train", output=tmp_path / "named", **flags)
    assert "Label words: fruit:fruit,动物:动物" in result.err
    assert bert_zoo.evaluate(model=tmp_path / "named", input=sample / "dev.csv")["accuracy"] == 1
    last = helpers.metrics(tmp_path / "named")[-1]
    assert last["accepted"] == pytest.approx(last["accepted/fruit"] + last["accepted/动物"])
    assert min(last[key] for key in ("accepted", "supervised_loss", "self_training_loss", "masked_lm_loss")) > 0
    assert not any("training_state" in name for name in helpers.weights(tmp_path / "named"))
    shown = {
        "demonstrations": True,
        "similarity_filter": classifier,
        "draws": 3,
        "steps": 3,
        "model": tmp_path / "named",
    }
    models = [bert_zoo.load(tmp_path / "named"), sflm_tf.train(output=tmp_path / "shown", **flags | shown)]
    exports = [model.export(tmp_path / "serving", signatures="text,token_ids,tokenize") for model in models]
    requests = [
        (export, {"text": helpers.AWKWARD}, way) for way in ("serving_default", "token_ids") for export in exports
    ]
    # The server pads the first of these two requests, `embedder_ids` included.
    requests.append((exports[1], [{"text": helpers.AWKWARD[:-1]}, {"text": helpers.AWKWARD[-1:]}], "token_ids"))
    *alone, (narrow, wide) = helpers.serve(requests)
    batched = {name: narrow[name] + wide[name] for name in narrow}
    for model, served in zip([*models, *models, models[1]], [*alone, batched], strict=True):
        answers = model.predict(helpers.AWKWARD, batch_size=3)
        assert served["label"] == [answer["label"] for answer in answers]
        np.testing.assert_allclose(
            served["probabilities"], [[*a["probabilities"].values()] for a in answers], atol=1e-5
        )


@pytest.mark.slow
def test_a_stopped_run_ends_as_an_unbroken_one_and_ignores_the_pools_labels(flags, sample, sflm, monkeypatch, tmp_path):
    for name, labels in (("right", None), ("wrong", "?")):
        rows = [line.split(",") for line in (sample / "dev.csv").read_text().splitlines()[1:]]
        (tmp_path / f"{name}.csv").write_text("text,label\n" + "".join(f"{t},{labels or y}\n" for t, y in rows))
    flags |= {"steps": 9, "checkpoint_steps": 5, "demonstrations": True, "unlabeled": tmp_path / "wrong.csv"}
    assert sflm("train", **flags | {"output": tmp_path / "unbroken", "unlabeled": tmp_path / "right.csv"}).status == 0
    with monkeypatch.context() as patch:
        helpers.stop_after(patch, 7)
        assert sflm("train", **flags).status == 130
    assert "after step 5" in sflm("train", **flags).err
    helpers.assert_same_weights(flags["output"], tmp_path / "unbroken")
    sflm("train", **flags | {"threshold": 0.6}).refused("threshold was 0.5")


@pytest.mark.slow
def test_a_run_that_resumes_keeps_its_rate_where_a_new_one_gets_the_default(flags, sflm, monkeypatch, tmp_path):
    del flags["learning_rate"]
    flags |= {"method": "sflm", "steps": 4, "checkpoint_steps": 2}
    with monkeypatch.context() as patch:
        helpers.stop_after(patch, 3)
        assert sflm("train", **flags, learning_rate=4e-5).status == 130
    assert "after step 2" in sflm("train", **flags).err
    sflm_tf.train(**flags | {"output": tmp_path / "new"})
    cards = [json.loads((folder / "zoo.json").read_text()) for folder in (flags["output"], tmp_path / "new")]
    assert [card["settings"]["learning_rate"] for card in cards] == [4e-5, 2e-5]


@pytest.mark.slow
def test_our_loop_and_keras_fit_agree(flags, tmp_path):
    flags |= {"set": helpers.NO_DROPOUT, "learning_rate": 1e-3, "supervised_share": 0.4}
    sflm_tf.train(**flags | {"output": tmp_path / "one_device"})
    prepared = sflm_tf.prepare(**flags)
    assert prepared.batches.options().autotune.enabled is False  # on a CPU, its thread would delay the end
    history = prepared.model.fit(prepared.batches, steps_per_epoch=prepared.steps, shuffle=False, verbose=0).history
    prepared.save()
    one = helpers.metrics(tmp_path / "one_device")
    assert [row["accepted"] for row in one] == [0, 0, 1, 1, 1, 1]  # labels alone come first
    for key in ("loss", "self_training_loss", "masked_lm_loss", "accepted/fruit"):
        assert history[key] == pytest.approx([one[-1][key]], abs=1e-4)
    helpers.assert_same_weights(tmp_path / "one_device", flags["output"], 1e-6)


def test_bfloat16_gives_nearly_the_same_losses(flags):
    flags |= {"set": helpers.NO_DROPOUT, "supervised_share": 0, "threshold": 0}
    runs = (sflm_tf.prepare(**flags, precision=name) for name in ("float32", "bfloat16"))
    full, half = (float(run.model.train_step(next(iter(run.batches)))["loss"]) for run in runs)
    assert half == pytest.approx(full, abs=0.02)
    assert half != full


@pytest.mark.slow
@pytest.mark.parametrize("encoder", [name for name in bert_zoo.list()["encoders"] if name != "origin"])
def test_every_encoder_trains_its_top_block(flags, sample, tmp_path, encoder):
    bert_zoo.pretrain(data=sample / "records", encoder=encoder, set=helpers.TINY, steps=0, output=tmp_path / "base")
    prepared = sflm_tf.prepare(**flags | {"model": tmp_path / "base", "train_layers": 1, "supervised_share": 0})
    assert np.isfinite(prepared.model.train_step(next(iter(prepared.batches)))["loss"])
    prepared.save()
    before, after = helpers.weights(tmp_path / "base"), helpers.weights(flags["output"])
    changed = {name.removeprefix("encoder/").split("/")[0] for name in after if (after[name] != before[name]).any()}
    assert changed - {"variant"} == {"block_1", "masked_lm"}


@pytest.mark.slow
@pytest.mark.parametrize(("scores", "kept", "last"), [([0.5, 0.7, 0.7, 0.6], 4, 8), ([0.5, 0.6, 1.0], 6, 6)])
def test_the_earliest_best_step_is_kept_across_a_stop(flags, sample, sflm, monkeypatch, scores, kept, last):
    seen = {}

    def evaluator(predictor, *_):
        model = predictor.model

        def evaluate():
            step = int(model.optimizer.iterations.numpy())
            seen[step] = model.masked_lm.bias.numpy()
            return {"accuracy": scores[step // 2 - 1]}

        return evaluate

    monkeypatch.setattr(Predictor, "evaluator", evaluator)
    flags |= {"method": "lmbff", "dev": sample / "more_dev.csv", "steps": 8, "eval_steps": 2, "checkpoint_steps": 4}
    with monkeypatch.context() as patch:
        helpers.stop_after(patch, 5)
        assert sflm("train", **flags).status == 130
    assert f"Keeping step {kept}" in sflm("train", **flags).err
    assert max(seen) == last
    if last < 8:  # a perfect score cannot be beaten, so more steps change nothing
        assert "nothing is left to do" in sflm("train", **flags | {"steps": 10}).err
    assert [step for step in seen if (seen[step] == helpers.weights(flags["output"])["masked_lm/bias"]).all()] == [kept]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("changes", "warning"),
    [({"threshold": 1.1}, "self-training is idle"), ({"prior": "fruit:1,动物:1", "threshold": 0}, "taking over")],
)
def test_idle_or_lopsided_self_training_is_reported(flags, sflm, tmp_path, changes, warning):
    (tmp_path / "same.txt").write_text("the fig .\n")
    flags |= {"unlabeled": tmp_path / "same.txt", "set": helpers.NO_DROPOUT, "steps": 1, "supervised_share": 0}
    assert warning in sflm("train", **flags | changes).err


def test_pet_takes_more_of_the_pool_each_round():
    confident = np.linspace(0.99, 0.01, 128)
    probabilities = np.stack([confident, 1 - confident], axis=1)
    assert [len(pet.most_confident(probabilities, 2, round)) for round in (1, 2, 3)] == [32, 64, 128]
    assert pet.most_confident(probabilities, 5, 1) == [(0, 0), (1, 0), (2, 0), (127, 1), (126, 1), (125, 1)]


@pytest.mark.slow
def test_pet_resumes_keeps_its_best_round_and_removes_only_its_rounds(flags, sample, sflm, tmp_path, monkeypatch):
    taught = {"method": "lmbff", "steps": 200, "learning_rate": 3e-3, "batch_size": 16, "log_steps": 200}
    sflm_tf.train(**flags | taught | {"output": tmp_path / "taught"})
    flags |= {
        "model": tmp_path / "taught",
        "method": "pet",
        "dev": sample / "more_dev.csv",
        "steps": 2,
        "learning_rate": 1e-4,
    }
    with monkeypatch.context() as patch:
        helpers.stop_after(patch, 1)
        assert sflm("train", **flags).status == 130
    assert unrecorded(flags["output"]) == []
    planted = Planted(flags["output"], "rounds/2/notes.txt", "rounds/7/zoo.json")
    hashed, digest = [], files.digest
    monkeypatch.setattr(files, "digest", lambda paths: hashed.append(paths) or digest(paths))
    result = sflm("train", **flags)
    assert len(hashed) == 1  # and not once a round
    planted.assert_whole()
    assert {path for path in flags["output"].glob("rounds/**/*") if path.is_file()} <= planted.files
    assert "round 1 of 3: 14 pseudo-labelled" in result.err
    assert "round 3 of 3: 50 pseudo-labelled" in result.err
    assert json.loads((flags["output"] / "zoo.json").read_text())["settings"]["round"] == 1  # all tie at 1.0
    assert bert_zoo.evaluate(model=flags["output"], input=sample / "dev.csv")["accuracy"] == 1
    assert "nothing is left to do" in sflm("train", **flags).err
    assert sflm("train", **flags | {"steps": 0}, overwrite=True).status == 0
    planted.assert_whole()


def test_overwrite_replaces_a_run_and_nothing_else(flags, sflm):
    output = flags["output"]
    assert sflm("train", **flags | {"steps": 0}).status == 0
    assert unrecorded(output) == []
    planted = Planted(output, "config.json", "train.csv")
    prepared = sflm_tf.prepare(**flags | {"label_words": "fruit:pear,动物:dog"}, overwrite=True)
    prepared.save()
    prepared.save()  # as a user does after each epoch
    assert json.loads((output / "zoo.json").read_text())["prompt"]["words"] == ["pear", "dog"]
    assert sflm("train", **flags | {"steps": 0}, overwrite=True).status == 0
    assert json.loads((output / "zoo.json").read_text())["prompt"]["words"] == ["fig", "cat"]
    planted.assert_whole()
    sflm("train", **flags | {"model": output}, overwrite=True).refused("would overwrite the input")


@pytest.mark.parametrize("name", user_inputs.FORMATS)
def test_every_format_gives_the_rows_of_its_csv(flags, sample, tmp_path, name):
    def read(source):
        settings = schema.resolve(TrainSettings, flags | {"train": source, "dev": source, "unlabeled": source})
        return reading.read(settings).fingerprints()

    rows = user_inputs.read_rows(sample / "train.csv")
    assert read(user_inputs.in_format(rows, name, tmp_path)) == read(sample / "train.csv")


def test_rows_in_memory_train_a_model(flags, sample):
    rows = user_inputs.read_rows(sample / "train.csv")
    frame = user_inputs.in_format(rows, "frame", sample)
    prepared = sflm_tf.prepare(**flags | {"train": frame, "unlabeled": [{"text": "the fig ."}], "supervised_share": 0})
    assert next(iter(prepared.batches))["weak"]["token_ids"].shape == (32, 9)
    assert prepared.save().labels == ["fruit", "动物"]
    assert rows[0]["text"] not in (flags["output"] / "zoo.json").read_text()


def test_casing_is_the_flags_then_the_resumed_runs_then_the_vocabularys(flags, sflm, tmp_path):
    flags |= {"model": user_inputs.checkpoint_with_no_capitals(flags["model"], tmp_path / "foreign"), "steps": 0}
    assert sflm("train", **flags, lower_case=False).status == 0
    assert not user_inputs.lower_cases(flags["output"])
    assert sflm("train", **flags).status == 0
    assert not user_inputs.lower_cases(flags["output"])
    sflm("train", **flags, lower_case=True).refused("lower_case was False")
    assert sflm("train", **flags, overwrite=True).status == 0
    assert user_inputs.lower_cases(flags["output"])


def test_a_huge_pool_is_sampled_evenly(sample, tmp_path, monkeypatch):
    monkeypatch.setattr(Method, "most_pool_rows", 500)
    (tmp_path / "pool.txt").write_text("".join(f"{n}\n" for n in range(10_000)))
    settings = TrainSettings(model="", output="", train=str(sample / "train.csv"), unlabeled=str(tmp_path / "pool.txt"))
    numbers = {int(text) for (text,) in reading.read(settings).pool}
    assert len(numbers) == 500
    assert np.mean(list(numbers)) == pytest.approx(5000, abs=400)


@pytest.mark.parametrize(
    ("changes", "phrases"),
    [
        ({"template": "{text} it is."}, ["'{text} it is.' has no mask"]),
        ({"template": "*cls**sent_0**maks**sep*"}, ["unknown directive 'maks'"]),
        ({"template": "*cls**sent0**mask**sep*"}, ["unknown directive 'sent0'"]),
        ({"template": "{txt} {mask}"}, ["{txt}", "Did you mean 'text'"]),
        ({"template": "{text} {mask} {text_pair}"}, ["single texts"]),
        ({"template": "{text} {mask}{mask}"}, ["2 masks", "1 token"]),
        ({"template": "{text} " + "it is " * 20 + "{mask}"}, ["no room for text", "template takes 43"]),
        ({"label_words": "fruit:zebra,动物:cat"}, ["'zebra' of the class 'fruit' is unknown"]),
        ({"label_words": "fruit:cat,动物:CAT"}, ["'CAT' of the class '动物' is shared with the class 'fruit'"]),
        ({"label_words": "fruit:fig"}, ["--label_words", "'动物'"]),
        ({"label_words": "fruit:fig,动物:cat,bird:owl"}, ["no training row has the label 'bird'"]),
        ({"shots": 40}, ["train.csv", "too few rows: 32"]),
        ({"unlabeled": "", "method": "sflm"}, ["needs a pool"]),
        ({"unlabeled": "", "method": "combined"}, ["needs a pool"]),
        ({"prior": "fruit:0,动物:1"}, ["--prior", "'fruit'"]),
        ({"draws": 4}, ["--demonstrations"]),
        ({"max_length": 33}, ["limit of 32"]),
    ],
    ids=str,
)
def test_bad_input_is_refused_by_name_before_anything_is_written(flags, sflm, changes, phrases):
    sflm("train", **flags | changes).refused(*phrases)
    assert not flags["output"].exists()


@pytest.mark.parametrize("content", ["", "\n \n", "text\n", "text,label\n,a\n ,b\n"])
def test_an_empty_pool_is_refused(flags, sflm, tmp_path, content):
    (tmp_path / "pool.csv").write_text(content)
    sflm("train", **flags | {"unlabeled": tmp_path / "pool.csv"}).refused("--unlabeled", "pool.csv")
    assert not flags["output"].exists()


def test_a_prompt_for_a_model_with_no_masked_lm_head_is_refused(flags, classifier, sflm):
    sflm("train", **flags | {"model": classifier}).refused(classifier, "no masked-LM head")
