import json

import pytest

from bert_zoo import kinds
from bert_zoo.inputs import labelled, tasks
from bert_zoo.settings import config_files


@pytest.mark.parametrize("name", config_files.shipped("tasks"))
def test_shipped_tasks_are_valid(name):
    task = tasks.load(name)
    assert {task.report, *task.also_report} <= task.files.keys()


@pytest.mark.parametrize(
    ("name", "folder", "train", "reported"),
    [
        ("glue/sst2", "glue/SST-2", 67_349, 872),
        ("glue/cola", "glue/CoLA", 8_551, 1_043),
        ("glue/mrpc", "glue/MRPC", 3_668, 408),
        ("glue/rte", "glue/RTE", 2_490, 277),
        ("glue/wnli", "glue/WNLI", 635, 71),
        ("clue/cmnli", "clue/cmnli", 9_985, 12_241),
        ("clue/cmrc2018", "clue/cmrc2018", 1_002, 730),
        ("clue/chid", "clue/chid", 202, 202),
        ("clue/tnews", "clue/tnews", 53_360, 10_000),
        ("clue/afqmc", "clue/afqmc", 34_334, 4_316),
        ("clue/ocnli", "clue/ocnli", 9_985, 2_950),
        ("glue/qnli", "glue/QNLI", 9_833, 5_463),
        ("glue/qqp", "glue/QQP", 10_000, 1_000),
        ("glue/stsb", "glue/STS-B", 5_749, 1_500),
        ("glue/mnli", "glue/MNLI", 6_119, 9_815),
        ("glue/snli", "glue/SNLI", 6_129, 9_842),
        ("clue/iflytek", "clue/iflytek", 2_940, 2_599),
        ("clue/csl", "clue/csl", 160, 3_000),
        ("clue/cluewsc", "clue/cluewsc", 1_244, 304),
        ("fewshot/sst2", "lm-bff/SST-2", 6_920, 872),
        ("fewshot/sst5", "lm-bff/sst-5", 8_544, 2_210),
        ("fewshot/mr", "lm-bff/mr", 8_662, 2_000),
        ("fewshot/cr", "lm-bff/cr", 1_775, 2_000),
        ("fewshot/mpqa", "lm-bff/mpqa", 8_606, 2_000),
        ("fewshot/subj", "lm-bff/subj", 8_000, 2_000),
        ("fewshot/trec", "lm-bff/trec", 5_452, 500),
    ],
)
def test_every_row_of_the_real_files_is_read(real, name, folder, train, reported):
    task = tasks.load(name)
    kind = kinds.of_task(task)
    data_dir = str(real / "data" / folder)
    assert len(kind.read_task(task, data_dir, "train").examples) == train
    assert len(kind.read_task(task, data_dir, task.report).examples) == reported
    for split in task.tests:
        if task.find(data_dir, split) and "fewshot" not in name:
            source = kind.read_task_unlabelled(task, data_dir, split)
            assert sum(all(row.texts) for row in source.examples) in (100, 146, 200)


def test_c3_pools_its_two_files(real):
    task = tasks.load("clue/c3")
    folder = real / "data" / "clue" / "c3"
    for split, documents_in_each in (("train", 400), ("dev", 150)):
        dialogues, mixed = (json.loads((folder / f"{prefix}-{split}.json").read_text()) for prefix in "dm")
        assert len(dialogues) == len(mixed) == documents_in_each
        answers = [question["answer"] for _, questions, _ in dialogues + mixed for question in questions]
        found = kinds.of_task(task).read_task(task, str(folder), split).examples
        assert [row.choices[row.target] for row in found] == answers


@pytest.fixture
def offline_tfds(tmp_path, monkeypatch):
    tfds = pytest.importorskip("tensorflow_datasets")
    monkeypatch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
    monkeypatch.setattr(tfds.download.DownloadManager, "download", lambda *_: pytest.fail("it tried to download"))
    return tfds


@pytest.mark.parametrize("name", ["cola", "sst2", "stsb", "qqp", "mnli", "qnli", "rte", "wnli"])
def test_tensorflow_datasets_gives_the_rows_of_the_folder(real, offline_tfds, tmp_path, monkeypatch, name):
    """Its own builder prepares the first rows of the real files."""
    task = tasks.load(f"glue/{name}")
    folder = tmp_path / task.folder
    folder.mkdir()
    for file in {*task.files.values(), *(test.file for test in task.tests.values())}:
        source = real / "data" / "glue" / task.folder / file
        source = source if source.exists() else source.with_name(task.files["dev"])
        (folder / file).write_bytes(b"".join(source.read_bytes().splitlines(keepends=True)[:30]))
    monkeypatch.setattr(offline_tfds.download.DownloadManager, "download_and_extract", lambda *_: tmp_path)
    for split in task.files:
        ours, theirs = (labelled.read_task(task, source, split) for source in (str(folder), None))
        assert [row.texts for row in ours.examples] == [row.texts for row in theirs.examples]
        assert ours.targets == pytest.approx(theirs.targets)


@pytest.mark.parametrize("name", ["glue/mrpc", "glue/snli", "glue/ax"])
def test_the_other_tasks_name_real_features_of_tensorflow_datasets(offline_tfds, name):
    task = tasks.load(name)
    features = offline_tfds.builder(task.tfds.name).info.features
    assert set(task.tfds.texts) <= set(features)
    assert features["label"].names == (
        ["not_equivalent", "equivalent"] if "mrpc" in name else ["entailment", "neutral", "contradiction"]
    )


@pytest.mark.slow
def test_with_no_data_dir_a_task_trains_from_tensorflow_datasets(offline_tfds, pretrained, cli, tmp_path, monkeypatch):
    flags = {"task": "glue/snli", "model": pretrained, "output": tmp_path / "out"}
    with offline_tfds.testing.mock_data(num_examples=12):
        assert cli("finetune", **flags, batch_size=4).status == 0
        assert json.loads(cli("evaluate", task="glue/snli", model=tmp_path / "out").out)["examples"] == 12

    def unreachable(*_, **__):
        raise ConnectionError("no route")

    monkeypatch.setattr(offline_tfds, "load", unreachable)
    cli("finetune", **flags).refused("no route", "--data_dir")


def texts_of(name, path, content):
    path.write_text(content)
    return [row.texts for row in labelled.read_task_file(tasks.load(name), str(path)).examples]


@pytest.mark.parametrize(
    ("name", "noun", "pronoun", "marked"),
    [
        ("clue/cluewsc", (0, "小王"), (3, "他"), "_小王_说[他]累了"),
        ("clue/cluewsc", (3, "他"), (0, "小王"), "[小王]说_他_累了"),
        ("clue/cluewsc", (0, "小王"), (2, "说"), "_小王_[说]他累了"),
        ("fewshot/cluewsc", (0, "小王"), (3, "他"), "小王（这是实体）说他（这是代词）累了"),
    ],
)
def test_wsc_spans_are_marked_by_index(tmp_path, name, noun, pronoun, marked):
    target = dict(zip(("span1_index", "span1_text", "span2_index", "span2_text"), noun + pronoun, strict=True))
    row = json.dumps({"target": target, "label": "true", "text": "小王说他累了"})
    assert texts_of(name, tmp_path / "x.json", row) == [(marked,)]


def test_csl_keywords_are_joined(tmp_path):
    row = json.dumps({"abst": "摘要", "keyword": ["甲", "乙"], "label": "1"})
    assert texts_of("clue/csl", tmp_path / "x.json", row) == [("甲 乙", "摘要")]
    assert texts_of("fewshot/csl", tmp_path / "x.json", row) == [("甲，乙", "摘要")]


def test_short_qqp_rows_are_counted_and_left_out(tmp_path, capsys):
    rows = "id\tqid1\tqid2\tquestion1\tquestion2\tis_duplicate\n1\t2\t3\ta\tb\t1\n4\t5\t6\tcut\n"
    assert texts_of("glue/qqp", tmp_path / "x.tsv", rows) == [("a", "b")]
    assert "left out 1 rows" in capsys.readouterr().err
