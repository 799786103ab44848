import json

import pytest

from bert_zoo import config
from bert_zoo.inputs import labelled, tasks


@pytest.mark.parametrize("name", config.shipped("tasks"))
def test_shipped_tasks_are_valid(name):
    task = tasks.load(name)
    assert {"train", task.report} <= task.files.keys()


@pytest.mark.parametrize(
    ("name", "folder", "train", "reported"),
    [
        ("glue/sst2", "glue/SST-2", 67_349, 872),
        ("glue/cola", "glue/CoLA", 8_551, 1_043),
        ("glue/mrpc", "glue/MRPC", 3_668, 408),
        ("glue/rte", "glue/RTE", 2_490, 277),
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
    splits = [labelled.read_task(task, str(real / "data" / folder), split) for split in ("train", task.report)]
    assert [len(split.targets) for split in splits] == [train, reported]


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
