"""The search of learning rates in `compare`."""

from unittest import mock

import pytest

import bert_zoo
from bert_zoo.errors import Diverged
from bert_zoo.workflows.compare import costs, entrants, rate_search, report
from bert_zoo.workflows.compare.trial import Trial
from tests import helpers
from tests.fileio.planted import unrecorded

COSTS = ("parameters", "flops_per_step", "seconds_per_step", "tokens_per_second", "latency_ms")
# By encoder and learning rate. Origin ties, and Dense diverges at the highest.
SCORES = {"origin": {0.01: 0.5, 0.02: 0.7, 0.04: 0.7}, "dense": {0.01: 0.8, 0.02: 0.6}}


@pytest.fixture
def flags(sample, tmp_path, monkeypatch):
    monkeypatch.setattr(costs, "measure", lambda *_: dict.fromkeys(COSTS, 1))
    monkeypatch.setattr(report, "html", lambda _: "")
    rows = {"train": sample / "train.csv", "dev": sample / "dev.csv", "data": sample / "records"}
    recipe = {"steps": 40, "warmup_steps": 8, "epochs": 2, "learning_rate": 0.02, "finetune_learning_rate": 0.002}
    return rows | recipe | {"set": helpers.TINY, "encoders": "origin", "seeds": 3, "output": tmp_path / "out"}


@pytest.fixture
def runs(monkeypatch):
    """Takes scores from SCORES in place of training, and lists each run's trial, encoder and steps."""
    listed = []

    def run(trial, entrant, _seed, steps, _models):
        listed.append((trial, entrant.name, steps))
        score = SCORES[entrant.encoder].get(trial.settings.learning_rate)
        if score is None:
            raise Diverged
        return {"steps": steps, "score": score, "left_out": [score] * 20, "pretraining": None, "finetuning": None}

    monkeypatch.setattr(Trial, "run", run)
    return listed


def test_each_encoder_gets_the_same_short_search_and_then_its_own_rates(flags, runs, cli):
    flags |= {"encoders": "origin,dense", "rate_factors": "2,0.5,1"}
    found = bert_zoo.compare(**flags)
    *tries, _, _, origin, dense = runs  # Dense's factor is also tried in full, beside 1
    assert [(name, steps) for _, name, steps in tries] == 3 * [("origin", 10)] + 3 * [("dense", 10)]
    assert {trial.settings.epochs for trial, _, _ in tries} == {0.5}
    for (trial, _, steps), rates in [(origin, (0.02, 0.002)), (dense, (0.01, 0.001))]:
        assert (trial.settings.learning_rate, trial.settings.finetune_learning_rate) == rates
        assert (steps, trial.settings.epochs) == (40, 2)
    assert [each["score"] for each in found["encoders"]["dense"]["rate_search"]] == [0.8, 0.6, None]

    short, full = tries[0][0], origin[0]
    trained, scored = ({example.texts for example in rows.examples} for rows in (short.train, short.dev))
    assert scored.isdisjoint(trained)
    assert scored | trained == {example.texts for example in full.train.examples}

    runs.clear()
    assert "origin 1; dense 0.5" in cli("compare", **flags | {"seeds": "3,4"}).out
    assert [trial.settings.learning_rate for trial, _, _ in runs] == [0.02, 0.01]  # and so no second search


@pytest.mark.parametrize(
    ("full_score", "spread", "factor"), [(0.6, 0, 1), (None, 0, 1), (0.71, 0.01, 1), (0.71, 0.001, 2)]
)
def test_a_factor_that_wins_the_short_runs_must_clearly_win_in_full_too(flags, monkeypatch, full_score, spread, factor):
    full_trials = []

    def run(trial, _entrant, _seed, steps, _models):
        is_doubled = trial.settings.learning_rate == 0.04
        score, noise = (0.3 if is_doubled else 0.2), 0
        if steps == 40:
            full_trials.append(trial)
            score, noise = (full_score, spread) if is_doubled else (0.7, 0)
        if score is None:
            raise Diverged
        return {
            "score": score,
            "left_out": [score + noise, score - noise] * 10,
            "pretraining": None,
            "finetuning": None,
        }

    monkeypatch.setattr(Trial, "run", run)
    origin = bert_zoo.compare(**flags, rate_factors="1,2")["encoders"]["origin"]
    assert origin["rate_factor"] == factor
    assert [each["full_score"] for each in origin["rate_search"]] == [0.7, full_score]
    tried, _, compared = full_trials
    assert tried.settings.epochs == compared.settings.epochs
    assert {row.texts for row in tried.dev.examples} <= {row.texts for row in compared.train.examples}


def test_a_search_that_was_begun_with_short_runs_alone_goes_on_so(flags, runs):
    bert_zoo.compare(**flags, rate_factors="0.5,1", share="2/2")
    helpers.store_as_version_1(flags["output"], without=["search_confirms"])
    bert_zoo.compare(**flags | {"encoders": "origin,dense"}, rate_factors="0.5,1", share="3/3")
    assert [steps for _, name, steps in runs if name == "dense"] == [10, 10]


@pytest.mark.parametrize(("warmup_steps", "expected"), [(None, 4), (3, 3), (8, 5)])
def test_a_short_run_warms_up_as_long_as_a_full_one_but_at_most_for_half_of_it(flags, runs, warmup_steps, expected):
    bert_zoo.compare(**flags | {"warmup_steps": warmup_steps, "epochs": 20}, rate_factors=1)
    (short, _, steps), (full, _, _) = runs
    (origin,) = entrants.listed(full.settings)
    assert short.build_first_stage(origin, steps).warmup_steps == expected

    start = {
        "encoder": "origin",
        "vocab": str(flags["train"].parent / "vocab.txt"),
        "output": str(flags["output"] / "next"),
    }
    finetuning = short._finetuning(**start)
    steps = int(len(short.train.examples) * finetuning.epochs / finetuning.batch_size)
    assert finetuning.warmup_steps == 4 * steps // 10 > 0


def test_a_search_that_was_begun_with_a_cut_warm_up_goes_on_with_it(flags, runs):
    bert_zoo.compare(**flags, rate_factors=1, share="2/2")
    helpers.store_as_version_1(flags["output"], without=["search_keeps_warmup"])
    bert_zoo.compare(**flags | {"encoders": "origin,dense"}, rate_factors=1, share="3/3")
    assert [(name, trial.settings.warmup_steps) for trial, name, _ in runs] == [("origin", 8), ("dense", 2)]


def test_rates_are_searched_unless_one_is_given_or_the_folder_was_begun_without(flags, runs, monkeypatch, tmp_path):
    def rates(folder, **changes):
        runs.clear()
        bert_zoo.compare(**flags | {"output": tmp_path / folder} | changes)
        return [trial.settings.learning_rate for trial, _, _ in runs]

    monkeypatch.setitem(SCORES, "origin", SCORES["origin"] | {5e-5: 0.5, 1e-4: 0.6, 2e-4: 0.7})
    no_rates = {"learning_rate": None, "finetune_learning_rate": None}
    assert rates("default", **no_rates) == [5e-5, 1e-4, 2e-4, 2e-4, 1e-4, 2e-4]
    assert rates("typed") == [0.02]
    assert rates("asked", search_rates=True) == [0.01, 0.02, 0.04, 0.02]
    assert rates("earlier", **no_rates, search_rates=False) == [1e-4]
    assert rates("earlier", **no_rates, seeds=4) == [1e-4]

    (tmp_path / "few.csv").write_text("text,label\ncat,动物\nfig,fruit\n")
    assert rates("few", **no_rates, train=tmp_path / "few.csv") == [1e-4]


@pytest.mark.parametrize(
    ("first", "second"), [({}, {"rate_factors": 1}), ({"rate_factors": 1}, {"search_rates": False})]
)
@pytest.mark.usefixtures("runs")
def test_searched_and_unsearched_runs_do_not_mix(flags, cli, first, second):
    bert_zoo.compare(**flags, **first)
    cli("compare", **flags, **second).refused("other settings")


@pytest.mark.slow
def test_a_stopped_search_resumes_and_leaves_no_models(flags, monkeypatch, caplog):
    flags |= {"data": "", "vocab": flags["train"].parent / "vocab.txt", "rate_factors": "1,2"}
    with monkeypatch.context() as patch:
        patch.setattr(rate_search, "_best_factor", mock.Mock(side_effect=ZeroDivisionError))
        with pytest.raises(ZeroDivisionError):
            bert_zoo.compare(**flags)
    assert unrecorded(flags["output"]) == []

    caplog.set_level("INFO", "bert_zoo")
    found = bert_zoo.compare(**flags)
    assert caplog.text.count("nothing is left to do") == 2
    assert [each["factor"] for each in found["encoders"]["origin"]["rate_search"]] == [1, 2]
    assert not list(flags["output"].glob("models/*"))


@pytest.mark.slow
def test_an_encoder_that_diverges_at_every_rate_is_named(flags):
    flags |= {"data": "", "vocab": flags["train"].parent / "vocab.txt", "finetune_learning_rate": 1e27}
    with pytest.raises(bert_zoo.UserError, match="origin diverged at every rate"):
        bert_zoo.compare(**flags, rate_factors=1000, search_length=1)
