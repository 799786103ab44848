"""Real files that were once misread."""

import csv
import io

import pytest

from bert_zoo import UserError
from bert_zoo.inputs import labelled, tagged
from bert_zoo.inputs.examples import ExampleFile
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


def test_labels(case):
    assert case("na-labels.csv", literal_labels=True).labels == ("0.0", "1.0", "NA")
    assert len(case("float-labels-test.csv", case("float-labels.csv").labels).targets) == 20
    with pytest.raises(UserError, match="marks unlabelled rows"):
        case("minus-one-test.jsonl", ("0", "1", "2"))
    with pytest.raises(UserError, match="--regression"):
        case("scores.csv")


def test_wikiextractor_s_json(real):
    assert len(list(column_texts(real / "cases" / "wikiextractor.jsonl", None, None))) == 30


@pytest.mark.parametrize(
    ("name", "flags", "rows", "classes"),
    [
        ("exports/rejected-labels.jsonl", {}, 24, "billing delivery login"),
        ("exports/classlabel-train.parquet", {}, 48, "billing delivery login"),
        ("exports/saved-dataset", {}, 40, "food sport"),
        ("exports/label-studio-choices.json", {}, 48, "billing delivery login"),
        ("exports/cats.jsonl", {}, 48, "billing delivery login"),
        ("exports/notes-sheet-first.xlsx", {"sheet": "Data"}, 48, "billing delivery login"),
        ("answers/survey.csv", {}, 6, "bad good"),
        ("answers/ft_tab.txt", {}, 6, "bad good"),
    ],
)
def test_exports_of_classes(case, name, flags, rows, classes):
    data = case(name, **flags)
    assert (len(data.examples), data.labels) == (rows, tuple(classes.split()))


@pytest.mark.parametrize(
    ("name", "count"),
    [
        *[(name, 40) for name in ("classlabel-tags.parquet", "numbered-words.iob2", "language-prefix.conll")],
        *[(name, 40) for name in ("misc-column.conllu", "tab-comments.tsv", "bare-types.conll")],
        *[(name, 20) for name in ("spacy-pairs.json", "lists-in-csv.csv", "label-studio-spans.json")],
        ("rejected-spans.jsonl", 30),
    ],
)
def test_exports_of_entities_hold_the_plain_file_s_sentences(real, name, count):
    plain, found = (tagged.read(str(real / "cases/exports" / each), FileSettings()) for each in ("plain.conll", name))
    assert len(found.examples) == count
    assert {example[:2] for example in found.examples} <= {example[:2] for example in plain.examples}


@pytest.mark.parametrize("name", ["onecol3.csv", "inbox", "ns.parquet", "ids.xlsx"])
def test_six_rows_to_answer(real, name):
    assert len(list(ExampleFile(str(real / "cases/answers" / name), FileSettings(), labelled=False))) == 6
