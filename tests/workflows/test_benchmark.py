"""Suites and their zips, on small made-up files in the benchmarks' layouts."""

import json
import zipfile

import pytest

import bert_zoo
from bert_zoo.inputs import tasks
from bert_zoo.workflows import finetune
from bert_zoo.workflows.benchmark import submission, suites
from tests import helpers
from tests.fileio.planted import Planted, unrecorded
from tests.sflm import user_inputs

GLUE = "CoLA SST-2 MRPC STS-B QQP MNLI-m MNLI-mm QNLI RTE WNLI AX"
CLUE = "afqmc tnews11 iflytek ocnli_50k cluewsc11 csl cmrc2018 chid11 c311"
NLI = ["entailment", "neutral", "contradiction", "neutral"]


def write_tsv(path, rows):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join("\t".join(map(str, row)) + "\n" for row in rows))


@pytest.mark.parametrize(("name", "expected"), [("glue", GLUE), ("clue", CLUE)])
def test_a_suite_submits_the_files_that_its_leaderboard_wants(name, expected):
    tests = [test for task in suites.load(name).tasks for test in tasks.load(task).tests.values() if not test.optional]
    ending = ".tsv" if name == "glue" else "_predict.json"
    assert [test.submit for test in tests] == [stem + ending for stem in expected.split()]


def test_the_overall_score_is_that_of_the_glue_paper():
    suite = suites.load("glue")
    scores = [
        33.6,
        90.4,
        (78.0 + 84.4) / 2,
        (74.2 + 72.3) / 2,
        (84.3 + 63.1) / 2,
        (74.1 + 74.5) / 2,
        79.8,
        58.9,
        65.1,
        0,
    ]
    overall = suite.overall(dict(zip(suite.tasks, scores, strict=True)))
    assert overall == {"score": pytest.approx(70.03, abs=0.005), "tasks": 9, "of": 9}


@pytest.mark.slow
def test_a_suite_runs_resumes_and_writes_its_zip(pretrained, cli, tmp_path):
    rows = [
        [*"abcdefgh", f"the {word}", "it is", "x", label]
        for word, label in zip(helpers.TOPICS["fruit"], NLI, strict=False)
    ]
    for name in ("train", "dev_matched", "dev_mismatched", "test_matched", "test_mismatched"):
        table = [[*"ABCDEFGH", "sentence1", "sentence2", "label1", "gold_label"], *rows]
        write_tsv(tmp_path / "MNLI" / f"{name}.tsv", [row[:10] for row in table] if "test" in name else table)
    write_tsv(tmp_path / "diagnostic" / "diagnostic.tsv", [("index", "sentence1", "sentence2"), (0, '"fig', "cat")])
    labelled = [("Logic", "Premise", "Hypothesis", "Label"), *(("", *row[8:10], row[-1]) for row in rows)]
    write_tsv(tmp_path / "diagnostic" / "diagnostic-full.tsv", labelled)
    output = tmp_path / "out"
    flags = {"suite": "glue", "tasks": "ax", "model": pretrained, "data_dir": tmp_path, "output": output, "steps": 2}
    assert cli("benchmark", **flags, seeds=1).status == 0
    assert unrecorded(output) == []
    planted = Planted(output, "models/mnli-2/notes.txt")
    result = cli("benchmark", **flags, seeds="1,2")
    assert "seed 1" not in result.err
    assert "seed 2" in result.err
    results = json.loads((output / "benchmark.json").read_text())
    planted.assert_whole()
    (best,) = (card.parent for card in output.glob("models/*/zoo.json"))
    run = max(results["runs"], key=lambda run: run["score"])
    assert best.name == f"mnli-{run['seed']}"
    assert run["score"] == sum(run["scores"].values()) / 2
    for phrase in ("accuracy (dev_mismatched)", "1 of 9 tasks", "expects 1,104", "lacks CoLA.tsv", "not complete"):
        assert phrase in result.out
    model, ax = bert_zoo.load(best), {"task": "glue/ax", "data_dir": tmp_path / "diagnostic"}
    with zipfile.ZipFile(output / "submission.zip") as archive:
        assert archive.namelist() == ["MNLI-m.tsv", "MNLI-mm.tsv", "AX.tsv"]
        assert (
            archive.read("AX.tsv").decode()
            == f"index\tprediction\n0\t{bert_zoo.predict(model=best, **ax)[0]['label']}\n"
        )
    assert -1 <= model.evaluate(**ax)["matthews_correlation"] <= 1
    cli("benchmark", **flags, learning_rate=1).refused("other settings")
    write_tsv(tmp_path / "MNLI" / "dev_matched.tsv", [table[0], *rows[:2]])
    cli("benchmark", **flags).refused("glue/mnli on other rows")


@pytest.fixture
def toy(sample, pretrained, tmp_path):
    """The flags of a benchmark of one task, whose suite asks for bfloat16, XLA and one device."""
    (tmp_path / "toy.yaml").write_text(
        f"folder: {sample.name}\nfiles: {{train: train.csv, dev: dev.csv}}\n"
        "texts: [text]\nlabel: label\nlabels: [fruit, 动物]\n"
    )
    (tmp_path / "suite.yaml").write_text(
        "format: glue\nsettings: {precision: bfloat16, xla: true, strategy: one_device}\n"
        f"tasks: {{{tmp_path}/toy.yaml: {{}}}}\n"
    )
    return {
        "suite": tmp_path / "suite.yaml",
        "model": pretrained,
        "data_dir": sample.parent,
        "output": tmp_path / "out",
    }


def first_runs_settings(monkeypatch, **flags):
    """Stops a benchmark as its first run is about to begin, and returns the settings of that run."""

    def stop(settings):
        raise KeyboardInterrupt(settings)

    with monkeypatch.context() as patch:
        patch.setattr(finetune, "run", stop)
        with pytest.raises(KeyboardInterrupt) as stopped:
            bert_zoo.benchmark(**flags)
    return stopped.value.args[0]


def test_a_suites_settings_hold_unless_a_flag_is_typed(toy, monkeypatch):
    run = first_runs_settings(monkeypatch, **toy)
    assert (run.precision, run.xla, run.strategy) == ("bfloat16", True, "one_device")
    assert first_runs_settings(monkeypatch, **toy) == run
    run = first_runs_settings(monkeypatch, **toy, precision="auto", xla=False, strategy="auto", overwrite=True)
    assert (run.precision, run.xla, run.strategy) == ("auto", False, "auto")
    # The release recorded `auto` too, and trained in float32 whatever the suite said.
    assert first_runs_settings(monkeypatch, **toy).precision == "auto"


@pytest.mark.slow
def test_later_runs_keep_the_casing_of_the_first(toy, cli, tmp_path, monkeypatch):
    toy |= {"model": user_inputs.checkpoint_with_no_capitals(toy["model"], tmp_path / "foreign")}
    toy |= {"steps": 1, "xla": False, "precision": "auto"}
    bert_zoo.benchmark(**toy, lower_case=False)
    assert not user_inputs.lower_cases(toy["output"] / "models" / "toy-0")
    assert first_runs_settings(monkeypatch, **toy, seeds=1).lower_case is False
    cli("benchmark", **toy, seeds=1, lower_case=True).refused("lower_case was False")
    planted = Planted(toy["output"])
    assert first_runs_settings(monkeypatch, **toy, overwrite=True).lower_case is True
    assert not (toy["output"] / "models" / "toy-0" / "zoo.json").exists()
    planted.assert_whole()


@pytest.mark.parametrize(
    ("name", "answers", "expected"),
    [
        (
            "glue/stsb",
            [{"score": -1}, {"score": 2.34567}, {"score": 9}],
            "index\tprediction\n0\t0.000\n1\t2.346\n2\t5.000\n",
        ),
        ("clue/tnews", [{"label": "116"}], '{"id": 0, "label": "116"}\n'),
        ("clue/cmrc2018", [{"id": "Q_1", "answer": "北京"}], '{\n"Q_1": "北京"\n}\n'),
        ("clue/c3", [{"id": 7, "choice": 2}], '{"id": 7, "label": 2}\n'),
        ("clue/chid", [{"id": "#idiom000378#", "choice": 0}], '{\n"#idiom000378#": 0\n}\n'),
        ("clue/chid", [{"id": 3000, "choice": 6}], '{"id": 3000, "answer": 6}\n'),
    ],
)
def test_each_format_and_the_check_on_it(tmp_path, name, answers, expected):
    task, path = tasks.load(name), tmp_path / "part"
    path.write_text(submission.as_text(name[:4], task, answers))
    assert path.read_text() == expected
    submission.write(tmp_path / "good.zip", {"name": submission.PredictionFile(task, len(answers), path)})
    assert zipfile.ZipFile(tmp_path / "good.zip").read("name").decode() == expected
    with pytest.raises(bert_zoo.UserError, match="predictions for 9 rows"):
        submission.write(tmp_path / "bad.zip", {"name": submission.PredictionFile(task, 9, path)})
    assert not (tmp_path / "bad.zip").exists()


def test_a_class_number_in_place_of_its_code_is_caught(tmp_path):
    (tmp_path / "part").write_text('{"id": 0, "label": "3"}\n')
    with pytest.raises(bert_zoo.UserError, match="'3' is not an answer"):
        submission.write(
            tmp_path / "x.zip", {"name": submission.PredictionFile(tasks.load("clue/tnews"), 1, tmp_path / "part")}
        )
