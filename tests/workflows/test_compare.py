import dataclasses
import json
import re
import shutil
import types

import numpy as np
import pytest
import tensorflow as tf

import bert_zoo
from bert_zoo.models.classifier import Classifier
from bert_zoo.settings import commands as command_settings
from bert_zoo.settings import config_files, schema
from bert_zoo.settings import encoder as encoder_settings
from bert_zoo.training import flops
from bert_zoo.workflows.compare import costs, entrants, report
from bert_zoo.workflows.compare import folder as comparison_folder
from bert_zoo.workflows.compare.trial import Trial
from tests import helpers
from tests.fileio.planted import Planted, unrecorded
from tests.sflm import user_inputs

CONTROL = "origin, no pre-training"
RECIPES = [name for name in config_files.shipped("recipes") if re.search("compare|tnews|depth", name)]


@pytest.fixture(scope="module", autouse=True)
def _brief_timing():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(costs, "_LEAST_SECONDS", 0)
        yield


@pytest.fixture(scope="module")
def flags(sample):
    (sample / "<b>词$.yaml").write_text("variant: ngram\n")
    rows = {"train": sample / "train.csv", "dev": sample / "dev.csv", "data": sample / "records"}
    sizes = {"set": helpers.TINY, "steps": 10, "epochs": 1, "batch_size": 8, "log_steps": 2}
    return rows | sizes | {"encoders": f"{sample / '<b>词$.yaml'},origin", "seeds": "3,4", "budget": "flops"}


@pytest.fixture(scope="module")
def compared(flags, tmp_path_factory):
    """Two machines take a share each, and the second's runs are copied to the first."""
    first, second = (tmp_path_factory.mktemp("share") for _ in range(2))
    half = bert_zoo.compare(**flags, share="1/2", output=first, keep_models=True)
    shutil.copytree(first, second, ignore=shutil.ignore_patterns("runs", "models"), dirs_exist_ok=True)
    assert unrecorded(first) == []
    bert_zoo.compare(**flags, share="2/2", output=second)
    shutil.copytree(second / "runs", first / "runs", dirs_exist_ok=True)
    return first, half


@pytest.mark.slow
def test_shares_join_into_one_result(compared, flags, cli, monkeypatch):
    folder, half = compared
    assert half["missing"] == ["<b>词$, seed 3", "<b>词$, seed 4"]
    monkeypatch.setattr(Trial, "run", None)  # nothing is trained again
    done = cli("compare", **flags, output=folder)
    found = json.loads((folder / "results.json").read_text())
    origin, rival = found["encoders"].values()
    assert (list(found["encoders"]), found["missing"], found["format_version"]) == (["origin", "<b>词$"], [], 1)
    assert (origin["p_value"], len(rival["scores"])) == (None, 2)
    assert 0 < rival["p_value"] <= 1
    assert rival["interval"][0] <= rival["mean"] <= rival["interval"][1]
    assert rival["verdict"] in done.out
    assert rival["parameters"] - origin["parameters"] == 2 * 16 * 16 + 16
    assert rival["steps"] == round(10 * origin["flops_per_step"] / rival["flops_per_step"]) < origin["steps"] == 10
    assert {run["pretraining"]["steps"][-1] for run in found["runs"]} == {10, rival["steps"]}
    model = folder / "models" / "origin-3" / "finetuned"
    assert origin["scores"][0] == pytest.approx(bert_zoo.evaluate(model=model, input=flags["dev"])["accuracy"])
    page = (folder / "report.html").read_text()
    assert page.count("<svg") == 5
    assert "&lt;b&gt;词$</text>" in page
    assert "<b>" not in page


@pytest.mark.slow
def test_a_folder_takes_nothing_from_another_comparison(compared, flags, cli, tmp_path):
    folder = shutil.copytree(compared[0], tmp_path / "copy")
    cli("compare", **flags | {"steps": 11}, output=folder).refused("steps was 10")
    (tmp_path / "more.yaml").write_text("set_for: {origin: {hidden_act: relu}}")
    cli("compare", **flags, config=tmp_path / "more.yaml", output=folder).refused("another origin", "hidden_act")
    path = folder / "runs" / "origin-3.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"start": "other"}))
    cli("compare", **flags, output=folder).refused("origin-3.json")


@pytest.fixture
def untrained(monkeypatch):
    """Skips the timing and the training, for tests of what happens around them. It lists the runs' settings."""
    runs = []

    def run(trial, entrant, seed, steps, models):
        runs.append(trial.build_first_stage(entrant, steps))
        return {"steps": steps, "score": 0.5, "left_out": [0.5] * 20, "pretraining": None, "finetuning": None}

    names = ("parameters", "flops_per_step", "seconds_per_step", "tokens_per_second", "latency_ms")
    monkeypatch.setattr(costs, "measure", lambda *_: dict.fromkeys(names, 1))
    monkeypatch.setattr(Trial, "run", run)
    monkeypatch.setattr(report, "html", lambda _: "")
    return runs


@pytest.mark.slow
def test_overwrite_replaces_a_comparison_and_nothing_else(compared, flags, untrained, tmp_path, monkeypatch):
    output = shutil.copytree(compared[0], tmp_path / "project")
    for copied_in in output.glob("runs/_b_*"):
        copied_in.unlink()
    planted = Planted(output, "runs/mine-1.json", "encoders/mine.json", "models/origin-5/notes.txt")
    monkeypatch.chdir(output)
    found = bert_zoo.compare(**flags | {"encoders": "origin", "seeds": 5}, output=".", overwrite=True)
    assert [(run["encoder"], run["seed"]) for run in found["runs"]] == [("origin", 5)]
    assert not (output / "models" / "origin-3" / "finetuned" / "zoo.json").exists()
    planted.assert_whole()


@pytest.mark.slow
def test_a_users_project_folder_keeps_its_runs_and_models(flags, cli, tmp_path, monkeypatch):
    planted = Planted(tmp_path / "project", "models/origin-3/finetuned/notes.txt", "runs/origin-4.json")
    monkeypatch.chdir(tmp_path / "project")
    flags = flags | {"encoders": "origin", "data": "", "budget": "steps", "output": ".", "overwrite": True}
    monkeypatch.setattr(costs, "_TIMED_REQUESTS", 1)
    assert cli("compare", **flags | {"seeds": 3}).status == 0
    assert {path for path in (tmp_path / "project").glob("models/**/*") if path.is_file()} <= planted.files
    monkeypatch.setattr(costs, "measure", lambda *_: {})
    cli("compare", **flags | {"seeds": 4}).refused("origin-4.json", "not written by this command")
    planted.assert_whole()


def test_rows_may_be_in_memory_or_in_any_format(flags, sample, untrained, tmp_path):
    flags = flags | {"encoders": "origin", "seeds": 1, "output": tmp_path / "out"}
    train, dev = (user_inputs.read_rows(sample / name) for name in ("train.csv", "dev.csv"))
    tables = {
        "train": user_inputs.in_format(train, "frame", tmp_path),
        "dev": user_inputs.in_format(dev, "xlsx", tmp_path),
    }
    assert bert_zoo.compare(**flags | tables)["settings"]["train"] == "the `train` DataFrame"
    assert bert_zoo.compare(**flags)["examples"] == 22
    # Three runs search the rates, and one is scored. The CSV files hold the same rows, so they add none.
    assert len(untrained) == 4


@pytest.mark.slow
def test_later_runs_keep_the_casing_of_the_first(sample, pretrained, untrained, cli, tmp_path):
    model = user_inputs.checkpoint_with_no_capitals(pretrained, tmp_path / "foreign")
    flags = {"model": model, "train": sample / "train.csv", "encoders": "origin", "output": tmp_path / "out"}
    bert_zoo.compare(**flags, seeds=1, lower_case=False)
    bert_zoo.compare(**flags, seeds=2)
    cli("compare", **flags, seeds=3, lower_case=True).refused("lower_case was False")
    bert_zoo.compare(**flags, seeds=3, overwrite=True)
    # A new comparison begins with three runs that search the rates.
    assert [run.card.tokenizer.settings()["lower_case"] for run in untrained] == [False] * (3 + 2) + [True] * (3 + 1)


@pytest.mark.slow
def test_models_are_fine_tuned_as_finetune_would(sample, words, byte_pair, cli, tmp_path, monkeypatch):
    narrow = helpers.random_model(tmp_path / "a/base", words, "pretrained", num_hidden_layers=1)
    wide = helpers.random_model(tmp_path / "b/base", byte_pair[0], "classifier", num_hidden_layers=1, hidden_size=32)
    rows = {"train": sample / "train.csv", "epochs": 1, "batch_size": 16}
    flags = rows | {"dev": sample / "dev.csv", "seeds": 3, "search_rates": False, "output": tmp_path / "out"}
    monkeypatch.setattr(costs, "_latency", lambda *_: 1)
    found = bert_zoo.compare(models=[narrow, wide], keep_models=True, **flags)
    assert (found["baseline"], list(found["encoders"])) == ("base", ["base", "b/base"])
    assert [each["learning_rate"] for each in found["encoders"].values()] == pytest.approx([2.4e-3, 1.2e-3])

    alone = bert_zoo.finetune(model=wide, seed=3, dev_fraction=0, output=tmp_path / "alone", **rows)
    in_comparison = helpers.weights(tmp_path / "out/models/b_base-3/finetuned")
    np.testing.assert_equal(in_comparison, helpers.weights(tmp_path / "alone"))
    assert found["encoders"]["b/base"]["scores"] == pytest.approx([alone.evaluate(sample / "dev.csv")["accuracy"]])

    monkeypatch.setattr(Trial, "run", None)  # nothing is trained again
    assert re.search(r"Model .* Learning rate(?s:.*)b/base .* 0\.0012", cli("compare", **flags).out)
    helpers.random_model(narrow, words, "classifier", num_hidden_layers=1)
    cli("compare", **flags).refused("another base", "different model")


def test_a_models_search_of_rates_starts_from_its_own(sample, pretrained, untrained, tmp_path):
    flags = {"models": pretrained, "train": sample / "train.csv", "dev": sample / "dev.csv", "seeds": 0}
    bert_zoo.compare(**flags, rate_factors="0.5,2", output=tmp_path / "searched")
    bert_zoo.compare(**flags, learning_rate=3e-5, output=tmp_path / "given")
    rates = [run.settings.learning_rate for run in untrained]
    assert rates == pytest.approx([1.2e-3, 4.8e-3, 1.2e-3, 3e-5])


def test_all_is_the_papers_nine_and_modern_is_asked_for_by_name(tmp_path):
    def names(**flags):
        settings = schema.resolve(command_settings.CompareSettings, flags | {"output": tmp_path})
        return [entrant.name for entrant in entrants.listed(settings)]

    nine = ["origin", "bort", "convbert", "dense", "ngram", "relative", "rnn", "rnn_in", "textcnn"]
    assert names() == names(encoders="all") == names(config="paper_compare") == nine
    assert names(encoders="all,modern") == [*nine, "modern"]


@pytest.mark.exhaustive
def test_modern_is_compared_at_equal_parameters_and_flops(flags, tmp_path):
    changes = {"encoders": "origin,modern", "parameters": 6000, "seeds": 0, "share": "2/2", "keep_models": True}
    found = bert_zoo.compare(**flags | changes, output=tmp_path)
    origin, modern = comparison_folder.read_encoders(tmp_path)["origin"], found["encoders"]["modern"]
    stored = helpers.weights(tmp_path / "models" / "modern-0" / "finetuned")
    assert modern["parameters"] == sum(values.size for name, values in stored.items() if name.startswith("encoder/"))
    assert modern["parameters"] == pytest.approx(6000, rel=0.05)
    assert modern["steps"] == round(10 * origin["flops_per_step"] / modern["flops_per_step"])
    assert found["runs"][0]["pretraining"]["steps"][-1] == modern["steps"]


def test_every_encoder_sees_the_same_batches_and_masks(flags, tmp_path):
    settings = schema.resolve(command_settings.CompareSettings, flags | {"output": tmp_path})
    trial, seen = Trial(settings), []
    for entrant in entrants.listed(settings):
        batches = trial.build_first_stage(entrant, 10).plan.batches(0).take(3)
        seen.append([{key: value.tolist() for key, value in batch.items()} for batch in batches.as_numpy_iterator()])
    assert seen[0] == seen[1]
    assert seen[0][0] != seen[0][1]


@pytest.mark.slow
def test_the_time_budget_the_control_and_matched_sizes(flags, tmp_path, monkeypatch):
    seconds = iter([0.1, 0.25])
    figures = dict.fromkeys(("parameters", "flops_per_step", "tokens_per_second", "latency_ms"), 1)
    monkeypatch.setattr(costs, "measure", lambda *_: figures | {"seconds_per_step": next(seconds)})
    changes = {"budget": "time", "control": True, "parameters": 5300, "seeds": "0", "share": "3/3", "dev": None}
    found = bert_zoo.compare(**flags | changes, output=tmp_path)
    stored = comparison_folder.read_encoders(tmp_path)
    assert {name: record["steps"] for name, record in stored.items()} == {"origin": 10, "<b>词$": 4, CONTROL: 0}
    assert len({record["start"]["encoder"]["intermediate_size"] for record in stored.values()}) == 2
    assert [(run["encoder"], run["pretraining"]) for run in found["runs"]] == [(CONTROL, None)]
    assert found["examples"] < 10  # held out of the training file


@pytest.mark.parametrize(("name", "hidden"), [("convbert", 768), ("bort", 880), ("modern", 768)])
def test_sizes_are_matched_to_a_count(name, hidden):
    encoder = encoder_settings.resolve(name, {"num_hidden_layers": 1})
    target = {"convbert": 22_000_000, "bort": 24_500_000, "modern": 22_000_000}[name]
    changes = entrants.matched(entrants.Entrant(name, name, {"num_hidden_layers": 1}), encoder, target).changes
    assert changes["hidden_size"] == hidden
    assert bert_zoo.build_encoder(name, **changes).count_params() == pytest.approx(target, rel=0.002)


def test_moderns_flops_count_both_halves_of_its_gate():
    tokens, width, inner = 2 * 5, 16, 24
    encoder = bert_zoo.build_encoder("modern", **helpers.TINY, vocab_size=9)  # a global block, and a local one
    batch = {"token_ids": tf.ones([2, 5], tf.int32), "padding_mask": tf.ones([2, 5], tf.bool)}
    block = 2 * tokens * (4 * width**2 + 3 * width * inner + 2 * 5 * width)
    assert flops.count(lambda: encoder(batch)) == 2 * block + 2 * 2 * width**2


def test_flops_are_those_of_the_formula():
    tokens, width, inner = 2 * 5, 16, 24
    encoder = bert_zoo.build_encoder("origin", **helpers.ONE_BLOCK, vocab_size=9)
    batch = {"token_ids": tf.ones([2, 5], tf.int32), "padding_mask": tf.ones([2, 5], tf.bool)}
    block = 2 * tokens * (4 * width**2 + 2 * width * inner + 2 * 5 * width)
    assert flops.count(lambda: encoder(batch)) == block + 2 * 2 * width**2
    model = Classifier(encoder, 2)
    forward = flops.count(lambda: model(batch))
    assert flops.of_step(model, batch | {"labels": tf.zeros(2, tf.int32)}) == 3 * forward


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"share": "3/2"}, "--share"),
        ({"encoders": "origin,orign"}, "orign"),
        ({"encoders": "rnn,rnn"}, "twice"),
        ({"data": None}, "needs --data"),
        ({"metric": "loss"}, "--metric"),
        ({"set": "linear_groups=1"}, "linear_groups"),
        ({"parameters": 10}, "nearest"),
        ({"rate_factors": "0,1"}, "rate_factors"),
        ({"models": "a,b"}, "in place of --encoders"),
        ({"models": "a,b", "encoders": None}, "--data goes with --encoders"),
        ({"models": "a,./a/", "encoders": None, "data": None, "budget": None}, "twice"),
        ({"models": "absent", "encoders": None, "data": None, "budget": None}, "absent: no such model"),
    ],
    ids=str,
)
def test_mistakes_are_found_before_anything_is_written(flags, cli, tmp_path, changes, cause):
    given = {name: value for name, value in (flags | changes).items() if value is not None}
    cli("compare", **given, output=tmp_path / "out").refused(cause)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("least", "best"), [(0, [(5, 0), (6, 1)]), (12, [(1, 0), (2, 1)])])
def test_timing_outlasts_compiling_and_a_slow_moment(monkeypatch, least, best):
    spent, seconds = [], iter([100, 100, 5, 6, 1, 2])

    def call(number):
        spent.append(next(seconds))
        return number

    monkeypatch.setattr(costs, "_LEAST_SECONDS", least)
    monkeypatch.setattr(costs, "time", types.SimpleNamespace(perf_counter=lambda: sum(spent)))
    assert costs._best_times(call, 2) == best


@pytest.mark.slow
@pytest.mark.parametrize("recipe", RECIPES)
def test_recipes_take_a_step(recipe, sample, pretrained, tmp_path):
    settings = schema.resolve(command_settings.CompareSettings, {"config": recipe, "output": tmp_path, "batch_size": 4})
    files = {"task": None, "train": str(sample / "train.csv"), "max_length": 16}
    start = {"model": str(pretrained)} if settings.model else {"data": str(sample / "records")}
    field, trial = entrants.listed(settings), Trial(dataclasses.replace(settings, **files, **start))
    assert len(field) == {"paper_depth": 2, "paper_tnews": 3, "tnews_from_bert": 3, "tiny_compare_ten": 10}.get(
        recipe, 9
    )
    tiny = dataclasses.replace(field[-1], changes=field[-1].changes | helpers.ONE_BLOCK)
    training = trial.build_first_stage(tiny, settings.steps)
    assert training.new_loop().trace(training.plan)(1, False)["gradient_norm"] > 0


@pytest.mark.exhaustive
@pytest.mark.parametrize("recipe", RECIPES)
def test_recipes_run_in_miniature(recipe, sample, pretrained, real, tmp_path):
    """Every encoder of the recipe, from its first step to the report."""
    given = {"config": recipe, "output": tmp_path / "out", "seeds": "0", "set": helpers.TINY, "max_length": 16}
    settings = schema.resolve(command_settings.CompareSettings, given)
    given |= {"model": pretrained} if settings.model else {"data": sample / "records", "steps": 2, "warmup_steps": 1}
    for name in ("train.json", "dev.json"):
        rows = (real / "data" / "clue" / "tnews" / name).read_text().splitlines(keepends=True)
        (tmp_path / name).write_text("".join(rows[:200]))
    found = bert_zoo.compare(**given, task="clue/tnews", data_dir=tmp_path, batch_size=8, epochs=1)
    names = [entrant.name for entrant in entrants.listed(settings)] + [CONTROL] * settings.control
    assert (list(found["encoders"]), found["missing"], found["examples"]) == (names, [], 200)
    assert all(0 < loss < 20 for run in found["runs"] for loss in run["finetuning"]["losses"])
    assert all(name in (tmp_path / "out" / "report.html").read_text() for name in names)
