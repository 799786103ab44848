"""Experiments: their cells, selection, resuming and report."""

import json
import re
import shutil

import numpy as np
import pytest

import bert_zoo
import sflm_tf
from bert_zoo.fileio import html_report
from bert_zoo.settings import config_files, schema
from sflm_tf.experiments import similarity_bins, tables
from sflm_tf.experiments.plan import ExperimentPlan
from sflm_tf.settings import ExperimentSettings
from tests import helpers
from tests.fileio.planted import Planted, unrecorded
from tests.sflm import user_inputs

SMALL_BERT = "hf://google/bert_uncased_L-2_H-128_A-2"


@pytest.fixture
def flags(toy_tasks, pretrained, tmp_path):
    paths = {"model": pretrained, "tasks": toy_tasks / "one.yaml", "data_dir": toy_tasks, "output": tmp_path / "out"}
    return paths | {"shots": 4, "steps": 12, "learning_rate": 1e-2, "log_steps": 1}


def planned(**flags):
    return ExperimentPlan(schema.resolve(ExperimentSettings, flags))


@pytest.mark.slow
def test_it_selects_on_dev_resumes_and_reports(flags, toy_tasks, classifier, sflm, monkeypatch):
    flags |= {"methods": "ft,lmbff,sflm", "seeds": 13, "grid": "threshold=1.1/0.5", "keep_models": True}
    with monkeypatch.context() as patch:
        helpers.stop_after(patch, 3)
        assert sflm("experiment", **flags).status == 130
    assert re.search(r"\| SFLM +\| [0-9.]+ \(one seed\)", sflm("experiment", **flags).out)
    earlier = json.loads((flags["output"] / "results.json").read_text())["runs"]
    assert [len(run["dev_scores"]) for run in earlier] == [1, 1, 2]  # only SFLM has a threshold
    assert earlier[2]["chosen"] == {"threshold": [1.1, 0.5][np.argmax(earlier[2]["dev_scores"])]}
    (kept,) = flags["output"].glob("models/one-sflm-*/*/zoo.json")
    scores = bert_zoo.evaluate(model=kept.parent, input=toy_tasks / "one" / "dev.csv")
    assert earlier[2]["scores"]["dev"] == pytest.approx(scores)
    classes = bert_zoo.evaluate(model=kept.parent, input=toy_tasks / "one" / "dev.csv", per_class=True)["per_class"]
    assert earlier[2]["recalls"] == pytest.approx({label: each["recall"] for label, each in classes.items()})

    assert sflm("experiment", **flags | {"methods": "ft", "seeds": "13,21"}).err.count("Run ") == 1
    assert sflm("experiment", **flags, bins_model=classifier).status == 0
    results = json.loads((flags["output"] / "results.json").read_text())
    assert results["runs"][:3] == earlier
    ft = [run["scores"]["dev"]["accuracy"] for run in results["runs"] if run["method"] == "ft"]
    (entry,) = (entry for entry in results["summary"] if entry["method"] == "ft")
    assert (entry["seeds"], entry["mean"], entry["std"]) == (
        [13, 21],
        pytest.approx(np.mean(ft)),
        pytest.approx(np.std(ft)),
    )
    mistakes = round(22 * (1 - earlier[1]["scores"]["dev"]["accuracy"]))
    assert sum(part["mistakes"] for entry in results["bins"] for part in entry["bins"]) == mistakes
    report = (flags["output"] / "report.html").read_text()
    assert "<svg" in report
    assert re.search(r"[0-9], 1 of 2 seeds", report)  # with no deviation
    assert "diamond" not in report  # the paper has no such task

    before = helpers.contents(flags["output"])
    sflm("experiment", **flags | {"steps": 5}).refused("steps was 12, now 5")
    assert helpers.contents(flags["output"]) == before

    assert unrecorded(flags["output"]) == []
    planted = Planted(flags["output"])
    again = {"methods": "lmbff", "steps": 0, "keep_models": False, "overwrite": True}
    assert [run["method"] for run in sflm_tf.experiment(**flags | again)["runs"]] == ["lmbff"]
    planted.assert_whole()
    assert not [path for path in flags["output"].rglob("zoo.json") if path not in planted.files]


@pytest.mark.slow
def test_an_experiment_that_records_no_casing_keeps_the_checkpoints(flags, sflm, tmp_path):
    flags |= {"model": user_inputs.checkpoint_with_no_capitals(flags["model"], tmp_path / "foreign")}
    flags |= {"methods": "lmbff", "steps": 0, "keep_models": True}
    results = sflm_tf.experiment(**flags, seeds=1)
    del results["settings"]["lower_case"]
    (flags["output"] / "results.json").write_text(json.dumps(results))
    helpers.store_as_version_1(flags["output"])
    sflm("experiment", **flags, seeds=2, lower_case=True).refused("lower_case was False")
    sflm_tf.experiment(**flags, seeds=2)
    sflm_tf.experiment(**flags, seeds=2)  # now that it is recorded
    assert [user_inputs.lower_cases(model) for model in sorted(flags["output"].glob("models/one-*/0"))] == [True, False]


def test_transfer_reads_no_target_label_and_no_tested_row(flags, toy_tasks):
    plan = planned(**flags | {"tasks": f"{toy_tasks}/one.yaml:{toy_tasks}/two.yaml", "methods": "sflm", "mu": 1})
    for cell in plan.cells:
        data = plan.data(cell, plan.run_settings(cell, {}))
        labelled = {row.texts for rows in (data.train, data.dev) for row in rows.examples}
        assert {text[:3] for (text,) in labelled} == {"the"}
        assert [text[:3] for (text,) in data.pool] == ["it "] * 8
        assert not labelled & {row.texts for row in plan.rows_to_score(cell)["dev"].examples}


def test_held_out_rows_are_in_no_split_of_a_sweep(flags):
    plan = planned(**flags | {"methods": "sflm,pet", "sweep": "mu=1/3", "score_on": "held_out", "seeds": 1})
    assert len(plan.cells) == 4
    (held,) = {tuple(plan.rows_to_score(cell)["held_out"].examples) for cell in plan.cells}
    assert len(held) == 64 - 2 * 4 * (2 + 3)
    data = plan.data(plan.cells[1], plan.run_settings(plan.cells[1], {}))
    assert not {*held} & {*data.train.examples, *data.dev.examples}


def test_published_splits_replace_the_draw_from_part_of_a_training_file(real):
    flags = {"tasks": "fewshot/qnli,fewshot/cr", "data_dir": [real / "data/lm-bff", real / "data/glue"], "output": "x"}
    flags |= {"methods": "sflm", "seeds": 13, "score_on": "held_out"}

    def labelled_texts(plan):
        return [
            [row.texts for row in plan.data(cell, plan.run_settings(cell, {})).train.examples] for cell in plan.cells
        ]

    plan = planned(**flags, published_splits=True)
    (qnli, cr), (drawn_qnli, drawn_cr) = labelled_texts(plan), labelled_texts(planned(**flags))
    lines = (real / "data/lm-bff/k-shot/QNLI/16-13/train.tsv").read_text("utf-8").splitlines()[1:]
    assert qnli == [tuple(line.split("\t")[1:3]) for line in lines] != drawn_qnli
    assert cr == drawn_cr  # CR's training file is whole

    for cell in plan.cells:
        data = plan.data(cell, plan.run_settings(cell, {}))
        others = {*data.pool, *(row.texts for row in plan.rows_to_score(cell)["held_out"].examples)}
        assert len(data.pool) > 120
        assert not others & {row.texts for row in (*data.train.examples, *data.dev.examples)}


def test_it_does_not_add_to_results_from_another_published_split(flags, toy_tasks, sflm, tmp_path):
    split = shutil.copytree(toy_tasks / "one", tmp_path / "published/k-shot/one/4-13")
    flags |= {"data_dir": f"{toy_tasks},{tmp_path / 'published'}", "published_splits": True}
    flags |= {"methods": "lmbff", "seeds": 13, "steps": 0}
    assert sflm("experiment", **flags).status == 0
    shutil.copy(toy_tasks / "two/train.csv", split)
    sflm("experiment", **flags).refused("different rows for", "4-13")


@pytest.mark.parametrize("recipe", [name for name in config_files.shipped("sflm_recipes") if "_" in name])
def test_the_papers_recipes_find_their_rows(real, recipe):
    plan = planned(config=recipe, data_dir=[real / "data" / "lm-bff", real / "data" / "glue"], seeds=13, output="x")
    assert {cell.task for cell in plan.cells} == set(plan.settings.tasks)
    assert plan.run_settings(plan.cells[0], {}).steps == (1000 if recipe.startswith("paper") else None)


@pytest.mark.exhaustive
@pytest.mark.parametrize("recipe", [name for name in config_files.shipped("sflm_recipes") if name.startswith("paper_")])
def test_the_papers_recipes_run_in_miniature(real, hub, recipe, tmp_path):
    """The last task and the last point of the sweep, with the last two methods."""
    flags = {"config": recipe, "data_dir": [real / "data" / "lm-bff", real / "data" / "glue"], "output": tmp_path}
    full = schema.resolve(ExperimentSettings, flags)
    flags |= {"tasks": full.tasks[-1:], "methods": [name for name in full.methods if name != "pet_full"][-2:]}
    flags |= {"sweep": {key: values[-1:] for key, values in (full.sweep or {}).items()}}
    flags |= {"model": SMALL_BERT, "bins_model": SMALL_BERT if full.bins_model else None}
    flags |= {"seeds": 13, "steps": 1, "draws": 1, "score_rows": 20, "keep_models": True}
    found = sflm_tf.experiment(**flags)
    assert [run["method"] for run in found["runs"]] == flags["methods"]
    assert bool(found["bins"]) == bool(full.bins_model)

    plan, start = planned(**flags), bert_zoo.load(SMALL_BERT).backbone.embeddings.words.numpy()
    for cell, run in zip(plan.cells, found["runs"], strict=True):
        (folder,) = tmp_path.glob(f"models/*-{cell.method}-13-*/0")
        model = bert_zoo.load(folder)
        # The recipe trains every weight, and Adam's first step moves each that has a gradient by the learning rate.
        assert np.abs(model.backbone.embeddings.words.numpy() - start).max() == pytest.approx(1e-5, rel=0.02)
        (step,) = helpers.metrics(folder)
        total = step["supervised_loss"]
        if cell.method == "sflm":
            total += 0.5 * step["self_training_loss"] + 0.1 * step["masked_lm_loss"]
        assert run["training"]["losses"] == pytest.approx([total], abs=1e-4)
        split, rows = next(iter(plan.rows_to_score(cell).items()))
        answers = model.predict(*zip(*(example.texts for example in rows.examples), strict=True))
        is_right = [answer["label"] == example.label for answer, example in zip(answers, rows.examples, strict=True)]
        assert run["scores"][split]["accuracy"] == pytest.approx(np.mean(is_right))


@pytest.mark.parametrize(
    ("changes", "phrase"),
    [
        ({"grid": "lr=1/2"}, "unknown key 'lr'"),
        ({"sweep": "shots=4/40"}, "too few rows"),
        ({"tasks": "fewshot/cr"}, "no folder 'cr'"),
        ({"published_splits": True, "seeds": 13}, "no folder k-shot/one/4-13"),
        ({"published_splits": True, "tasks": "fewshot/mr:fewshot/cr"}, "does not go with transfer"),
        ({"methods": "sflm,sflm"}, "none twice"),
        ({"model": "nowhere"}, "no such model"),
    ],
    ids=str,
)
def test_mistakes_are_found_before_the_first_run(flags, sflm, changes, phrase):
    sflm("experiment", **flags | changes).refused(phrase)
    assert not flags["output"].exists()


def test_bins_are_equal_and_ordered_by_similarity():
    similarity = np.random.default_rng(0).permutation(10)
    assert [tuple(part.values()) for part in similarity_bins.corrections(similarity, similarity >= 7)] == [
        *[(2, 0)] * 3,
        (2, 1),
        (2, 2),
    ]


def test_the_papers_figure_stands_only_beside_the_papers_setting():
    settings = {"model": "hf://distilbert/distilroberta-base", "mu": 4, "score_on": "test"}
    settings |= {"strong_view": "mask", "mask_rate": 0.15}
    entry = {"task": "fewshot/cr", "method": "sflm", "variant": {}}
    assert tables.paper_figure(settings, entry) == (87.9, None)
    assert tables.paper_figure(settings, entry | {"variant": {"shots": 4}}) is None
    with_roberta = settings | {"model": "roberta"}
    assert tables.paper_figure(with_roberta, entry) == (90.8, 0.6)
    assert tables.paper_figure(with_roberta, entry | {"variant": {"strong_view": "swap"}}) == (89.2, None)


def test_users_text_stays_text_in_a_page():
    text = "<script>$x$ 体育</script>"
    html = html_report.report(
        text, [], [[text], [text]], [html_report.plot(lambda axes: axes.set_xlabel(text), text)], {}
    )
    assert "<script>" not in html
    assert html.count("&lt;script&gt;$x$ 体育&lt;/script&gt;") == 6
