"""What the commands write is what the name of the output asks for, and holds the user's rows as they were."""

import json

import numpy as np
import openpyxl
import pandas as pd
import pytest
from openpyxl.utils.escape import unescape
from pyarrow import parquet

import bert_zoo
from bert_zoo.inference.loaded_model import LoadedModel
from bert_zoo.inputs.examples import Example
from bert_zoo.inputs.labelled import Labelled
from bert_zoo.workflows import use_model
from bert_zoo.workflows.relabel import corrections
from tests import helpers

ROWS = [
    {"id": 98765432109876543210, "text": "the cat .", "more": {"n": 3, "xs": [0.5, 2]}, "code": "0042", "label": "a"},
    {"id": 5, "text": "=fig plum", "more": {"n": 4, "xs": []}, "code": "0043", "label": "b"},
    {"id": 6, "text": "owl", "more": None, "code": "x", "label": "c"},
]


@pytest.fixture(scope="module")
def models(words, tmp_path_factory):
    """A model of each kind, which is opened and traced only once. The tagger takes every word for an entity."""
    folder = tmp_path_factory.mktemp("models")
    with pytest.MonkeyPatch.context() as patch:
        helpers.random_model(folder / "classifier", words, "classifier", num_hidden_layers=1)
        helpers.random_model(folder / "pretrained", words, "pretrained", num_hidden_layers=1)
        patch.setitem(helpers.KINDS, "classifier", {"kind": "tagger", "labels": ("B-X", "B-Y")})
        helpers.random_model(folder / "tagger", words, "classifier", num_hidden_layers=1)
        loaded = {str(path): LoadedModel(str(path)) for path in folder.iterdir()}
        patch.setattr(use_model, "_open", lambda settings: loaded[settings.model])
        yield folder


def json_file(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def read(path):
    """The rows of a table, by another library than ours."""
    if path.suffix == ".parquet":
        return parquet.read_table(path).to_pylist()
    if path.suffix == ".xlsx":
        names, *rows = openpyxl.load_workbook(path).active.values
        rows = [[unescape(cell) if isinstance(cell, str) else cell for cell in row] for row in rows]
        return [dict(zip(names, row, strict=True)) for row in rows]
    if ".jsonl" in path.suffixes:
        return helpers.json_lines(path.read_text())
    delimiter = "\t" if ".tsv" in path.suffixes else ","
    return pd.read_csv(path, sep=delimiter, dtype=str, keep_default_na=False).to_dict("records")


def nested(cell):
    return json.loads(cell) if isinstance(cell, str) else cell


@pytest.mark.parametrize("ending", ["csv", "tsv.gz", "parquet", "xlsx"])
def test_a_table_holds_the_users_cells_and_the_answers(models, tmp_path, ending):
    flags = {"model": models / "classifier", "input": json_file(tmp_path / "rows.jsonl", ROWS), "top_k": 2}
    table = read(bert_zoo.predict(**flags, output=tmp_path / f"o.{ending}"))
    assert [str(row["id"]) for row in table] == [str(row["id"]) for row in ROWS]
    assert (nested(table[0]["more"]), table[0]["code"]) == (ROWS[0]["more"], "0042")
    assert table[1]["text"] == ("=fig plum" if ending in ("parquet", "xlsx") else "'=fig plum")
    for row, answer in zip(table, bert_zoo.predict(**flags), strict=True):
        assert [row["predicted_label"], row["top_2"]] == list(answer["probabilities"])
        assert float(row["confidence"]) == pytest.approx(answer["confidence"])


def test_embeddings_are_the_same_in_every_format(models, tmp_path):
    flags = {"model": models / "classifier", "input": json_file(tmp_path / "rows.jsonl", ROWS)}
    expected = [answer["embedding"] for answer in bert_zoo.embed(**flags)]
    array = np.load(bert_zoo.embed(**flags, output=tmp_path / "o.npy"))
    assert (array.dtype, array.tolist()) == (np.float32, expected)
    column = pd.read_parquet(bert_zoo.embed(**flags, output=tmp_path / "o.parquet"))["embedding"]
    assert (column[0].dtype, np.stack(column).tolist()) == (np.float32, expected)
    workbook = pd.read_excel(bert_zoo.embed(**flags, output=tmp_path / "o.xlsx"))
    np.testing.assert_allclose(workbook.filter(like="embedding_"), expected)


@pytest.mark.parametrize("command", ["predict", "embed", "fill_mask"])
def test_a_json_line_carries_its_rows_id(models, cli, tmp_path, command):
    ids = [98765432109876543210, "007", None]
    model = models / ("classifier" if command == "predict" else "pretrained")
    flags = {"model": model, "input": json_file(tmp_path / "rows.jsonl", [{"text": "a {mask}", "ID": n} for n in ids])}
    printed = helpers.json_lines(cli(command, **flags).out)
    assert [next(iter(line.items())) for line in printed] == [("id", each) for each in ids]
    assert read(getattr(bert_zoo, command)(**flags, output=tmp_path / "o.jsonl")) == printed


@pytest.mark.parametrize(
    ("command", "flags", "cause"),
    [
        ("predict", {"output": "o.npy"}, "only `embed` writes .npy"),
        ("fill_mask", {"output": "o.pkl"}, ".pkl is not a format"),
        ("embed", {"output": "o.npy.gz"}, "only a text format can be gzipped"),
        ("embed", {"output": "o.xlsx", "format": "csv"}, "--format"),
        ("evaluate", {"errors": "o.xls"}, ".xls is not a format"),
        ("evaluate", {"report": "o.pdf"}, "HTML"),
    ],
)
def test_a_wrong_ending_is_refused_before_the_model_is_opened(cli, tmp_path, monkeypatch, command, flags, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    cli(command, model="empty", input=json_file(tmp_path / "rows.jsonl", ROWS), **flags).refused(cause)


def test_a_text_too_long_for_excel_is_refused_before_any_answer(models, cli, tmp_path, monkeypatch):
    monkeypatch.setattr("bert_zoo.inference.runner.Runner.__call__", lambda *_: pytest.fail("The model ran."))
    rows = json_file(tmp_path / "rows.jsonl", [{"text": "fig"}, {"text": "cat " * 9000}])
    cli("predict", model=models / "classifier", input=rows, output=tmp_path / "o.xlsx").refused("row 3", "32,767")


@pytest.mark.parametrize("ending", ["csv", "tsv", "parquet", "xlsx"])
def test_offsets_agree_with_the_text_that_is_written(models, tmp_path, ending):
    texts = ["@ fig cat", "- owl", " =cat", "\tfig", "fig\r\n😀 cat", "'fig", "-5", ""]
    rows = json_file(tmp_path / "rows.jsonl", [{"note": "=x", "text": text} for text in texts])
    table = read(bert_zoo.predict(model=models / "tagger", input=rows, output=tmp_path / f"o.{ending}"))
    for text, row, answer in zip(texts, table, bert_zoo.predict(model=models / "tagger", input=rows), strict=True):
        mentions = [entity["text"] for entity in answer["entities"]]
        assert "".join(mentions) == "".join(text.split())
        assert [text[entity["start"] : entity["end"]] for entity in answer["entities"]] == mentions
        assert [row["text"][entity["start"] : entity["end"]] for entity in nested(row["entities"])] == mentions
    guard = "'" if ending in ("csv", "tsv") else ""
    assert [row["text"] for row in table[:4]] == [guard + text for text in texts[:4]]


def test_a_tagger_answers_for_words_with_or_without_tags(models, tmp_path):
    model = models / "tagger"
    expected = bert_zoo.load(model).predict(["fig cat", "owl"])
    (tmp_path / "words.conll").write_text("fig O\ncat O\n\nowl O\n")
    assert bert_zoo.predict(model=model, input=tmp_path / "words.conll") == expected
    rows = [{"id": 3, "tokens": ["fig", "cat"]}, {"id": "b", "tokens": ["owl"], "tags": ["B-unknown"]}]
    words = json_file(tmp_path / "words.jsonl", rows)
    assert bert_zoo.predict(model=model, input=words) == [{"id": 3} | expected[0], {"id": "b"} | expected[1]]
    table = read(bert_zoo.predict(model=model, input=words, output=tmp_path / "o.csv"))
    assert [(row["id"], row["text"]) for row in table] == [("3", "fig cat"), ("b", "owl")]


@pytest.mark.parametrize("ending", ["jsonl", "csv.gz", "parquet", "xlsx", "txt"])
def test_the_sheet_of_errors_has_its_format_and_the_rows_ids(models, tmp_path, ending):
    text = "cat " * 9000
    rows = [{"id": f"0{number}", "text": text, "label": label} for number, label in enumerate("abc")]
    (source := tmp_path / "rows.json").write_text(json.dumps(rows))  # all on one line
    bert_zoo.evaluate(model=models / "classifier", input=source, errors=tmp_path / f"o.{ending}")
    sheet = read(tmp_path / f"o.{ending}")
    wrong = [(row["id"], row["label"]) for row in rows if row["label"] != sheet[0]["predicted_label"]]
    assert sorted((row["id"], row["label"]) for row in sheet) == wrong
    assert sheet[0]["text"] == (f"{text[:4000]}…" if ending == "xlsx" else text)


@pytest.mark.parametrize("ending", ["jsonl", "csv.gz", "parquet", "xlsx"])
def test_the_list_of_suspects_comes_back_in_any_format(tmp_path, ending):
    data = Labelled("rows", [Example((row["text"],), row["label"]) for row in ROWS], ("a", "b", "c"))
    changed = Labelled("rows", [example._replace(label="c") for example in data.examples], data.labels)
    sheet = tmp_path / f"suspects.{ending}"
    corrections.write(sheet, changed, [corrections.Suspect(1, "a", 0.5), corrections.Suspect(0, "b", 0.25)])
    assert [(str(row["row"]), row["suggested"]) for row in read(sheet)] == [("1", "a"), ("0", "b")]
    merged = bert_zoo.relabel(input=ROWS, corrections=sheet, output=tmp_path / f"new.{ending}")
    assert [(row["text"], row["code"], row["label"]) for row in read(merged)] == [
        (row["text"], row["code"], "c") for row in ROWS
    ]


def test_a_model_reads_the_sheet_that_is_named(models, tmp_path):
    with pd.ExcelWriter(tmp_path / "rows.xlsx") as workbook:
        pd.DataFrame({"notes": ["none"]}).to_excel(workbook, sheet_name="Notes")
        pd.DataFrame({"text": ["fig", "cat"], "label": ["a", "b"]}).to_excel(workbook, sheet_name="Rows")
    assert bert_zoo.load(models / "classifier").evaluate(tmp_path / "rows.xlsx", sheet=1)["examples"] == 2


def test_corrections_and_ids_skip_the_rows_that_a_labelling_tool_rejected(models, tmp_path):
    answers = ["reject", "accept", "accept", "accept"]
    rows = [
        {"id": number, "text": f"fig {number}", "accept": ["cabc"[number]], "answer": answer}
        for number, answer in enumerate(answers)
    ]
    source = json_file(tmp_path / "rows.jsonl", rows)
    sheet = [{"row": 0, "text": "fig 1", "label": "a", "corrected": "b"}]
    merged = read(bert_zoo.relabel(input=source, corrections=sheet, output=tmp_path / "new.jsonl"))
    assert [(row["text"], row["label"]) for row in merged] == [("fig 1", ["b"]), ("fig 2", ["b"]), ("fig 3", ["c"])]
    again = bert_zoo.relabel(input=tmp_path / "new.jsonl", corrections=sheet, output=tmp_path / "again.csv")
    assert [row["label"] for row in read(again)] == ["b", "b", "c"]
    bert_zoo.evaluate(model=models / "classifier", input=source, errors=tmp_path / "errors.jsonl")
    assert {f"fig {row['id']}" == row["text"] for row in read(tmp_path / "errors.jsonl")} == {True}


def test_the_shared_cases(models, real, tmp_path):
    cases, tagger = real / "cases" / "answers", models / "tagger"
    for row in read(bert_zoo.predict(model=tagger, input=cases / "at.csv", output=tmp_path / "at.csv")):
        assert row["text"].startswith("'")
        assert [row["text"][each["start"] : each["end"]] for each in nested(row["entities"])] == row["text"][1:].split()
    for name, ids in {"tok.jsonl": ["a"], "tok2.jsonl": ["a7"], "noent.conll": [None, None]}.items():
        answers = bert_zoo.predict(model=tagger, input=cases / name)
        assert [answer.get("id") for answer in answers] == ids
        assert [entity["text"] for entity in answers[0]["entities"]] == ["we", "met", "Ana"]
    (row,) = read(bert_zoo.predict(model=models / "classifier", input=cases / "m.jsonl", output=tmp_path / "m.csv"))
    assert (row["id"], row["meta"]) == ("12345678901234567890", '{"n": 1, "ok": true, "xs": [1.5, 2]}')


def test_the_shared_workbook_keeps_its_ids(models, real, tmp_path):
    workbook = real / "cases" / "answers" / "ids.xlsx"
    table = read(bert_zoo.predict(model=models / "classifier", input=workbook, output=tmp_path / "o.csv"))
    assert "00007" in table[0].values()
