"""Real files that were once misread."""

import csv
import io

import pytest

from bert_zoo import UserError
from bert_zoo.inputs import labelled
from bert_zoo.inputs.text_column import column_texts
from bert_zoo.settings.commands import FileSettings


@pytest.fixture
def case(real):
    return lambda name, *arguments, **flags: labelled.read_file(
        str(real / "cases" / name), FileSettings(**flags), *arguments
    )


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("korean-euc-kr.csv", "euc-kr"), ("polish-latin2.csv", "iso8859-2"), ("traditional-gbk.csv", "gbk")],
)
def test_legacy_encodings(real, case, name, encoding):
    rows = csv.DictReader(io.StringIO((real / "cases" / name).read_bytes().decode(encoding)))
    assert [example.texts[0] for example in case(name).examples] == [row["text"] for row in rows]


@pytest.mark.parametrize(
    "name", ["numbered-header.csv", "float-labels.csv", "one-item-lists.jsonl", "fasttext.txt", "rows.parquet"]
)
def test_sixty_rows_of_two_classes(case, name):
    data = case(name)
    assert (len(data.examples), len(data.labels)) == (60, 2)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("text-and-title.csv", "'title' and 'review_text'"),
        ("two-label-columns.csv", "'category' and 'sentiment'"),
        ("na-labels.csv", "'NA' marks a missing label"),
        ("minus-one.jsonl", "'-1' beside 0, 1, 2 marks unlabelled rows"),
        ("conll.tsv", "tagging data"),
    ],
)
def test_files_that_stop_training(case, name, message):
    with pytest.raises(UserError, match=message):
        case(name)


@pytest.mark.parametrize(
    ("name", "message"), [("one-column-header.csv", "--header"), ("one-column-bars.csv", "--delimiter=none")]
)
def test_files_that_stop_prediction(real, rows_of, name, message):
    with pytest.raises(UserError, match=message):
        rows_of(str(real / "cases" / name), False, 1)


def test_labels(case, capsys):
    assert case("na-labels.csv", literal_labels=True).labels == ("0.0", "1.0", "NA")
    assert len(case("float-labels-test.csv", case("float-labels.csv").labels).targets) == 20
    with pytest.raises(UserError, match="marks unlabelled rows"):
        case("minus-one-test.jsonl", ("0", "1", "2"))
    case("scores.csv")
    assert "--regression" in capsys.readouterr().err


def test_wikiextractor_s_json(real):
    assert len(list(column_texts(real / "cases" / "wikiextractor.jsonl", None, None))) == 30
