"""Parquet, Arrow, Excel, JSON arrays, fastText, folders and rows in memory. Other libraries write the files."""

import datetime
import io
import json
import subprocess
import sys
import tracemalloc
import uuid
import zipfile

import hypothesis
import numpy as np
import openpyxl
import pandas
import pyarrow
import pytest
from hypothesis import strategies as st

from bert_zoo import UserError
from bert_zoo.fileio import text_file
from bert_zoo.fileio.memory_table import MemoryTable
from bert_zoo.fileio.paths import locate
from bert_zoo.fileio.text_file import TextFile
from bert_zoo.inputs import labelled
from bert_zoo.inputs.examples import ExampleFile, from_memory
from bert_zoo.inputs.text_column import column_texts, is_table
from bert_zoo.settings.commands import FileSettings
from bert_zoo.tables import excel, json_rows
from tests.inputs.samples import CLEAN, RECORDS, ROWS


def arrow_stream(frame, file):
    table = pyarrow.Table.from_pandas(frame)
    with pyarrow.ipc.new_stream(file, table.schema) as writer:
        writer.write_table(table, max_chunksize=2)


WRITERS = {
    "x.parquet": lambda frame, file: frame.to_parquet(file, row_group_size=2),
    "x.feather": lambda frame, file: frame.to_feather(file),
    "x.arrow": arrow_stream,
    "x.xlsx": lambda frame, file: frame.to_excel(file, engine="openpyxl"),
}


def saved(name, records):
    file = io.BytesIO()
    WRITERS[name](pandas.DataFrame(records), file)
    return file.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


@pytest.mark.parametrize("name", WRITERS)
def test_binary_tables_give_the_rows_of_the_csv_file(read, rows_of, name):
    content = saved(name, RECORDS)
    assert read(name, content) == read("misnamed.csv", content) == ROWS

    remote = locate(f"ram://{uuid.uuid4().hex}/{name}")
    with remote.open("wb") as file:
        file.write(content)
    assert rows_of(str(remote)) == ROWS


@pytest.mark.parametrize("name", WRITERS)
def test_a_cut_binary_table_is_refused(read, name):
    content = saved(name, RECORDS)
    with pytest.raises(UserError, match=f"{name}: the .* file is damaged"):
        read(name, content[: len(content) - 40])


@pytest.mark.parametrize(("name", "place"), [("x.parquet", "row 1"), ("x.arrow", "row 1"), ("x.xlsx", "row 3")])
def test_a_missing_label_is_reported_by_the_format_s_own_row_number(read, name, place):
    with pytest.raises(UserError, match=f"{name}, {place}: .*label"):
        read(name, saved(name, [{"text": "a", "label": 1}, {"text": "b", "label": None}]))


def test_parquet_columns_of_other_types_do_no_harm(read):
    other = {"image": b"\x89PNG\xff", "when": datetime.datetime(2020, 1, 2), "meta": {"score": 0.5}, "sizes": [1, 2]}
    records = [other | {"text": text.encode(), "label": label == "yes"} for text, label in ROWS]
    assert read("x.parquet", saved("x.parquet", records)) == [
        (text, str(label == "yes").lower()) for text, label in ROWS
    ]


def test_a_sheet_as_people_lay_it_out(read):
    rows = [["Survey of May"], [], [None, "Text", "Label"], [None, "fine", 1], [], [None, 42, 0], [None, "=) yay", 1]]
    assert read("x.xlsx", workbook(Answers=rows)) == [("fine", "1"), ("42", "0"), ("=) yay", "1")]


def rewritten(content, old, new):
    """The workbook with a change to its sheets' XML."""
    result = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(result, "w") as target:
        parts = {name: source.read(name) for name in source.namelist()}
        assert any(old in part for part in parts.values())
        for name, part in parts.items():
            target.writestr(name, part.replace(old, new))
    return result.getvalue()


def test_a_formula_gives_its_stored_result_and_a_wrong_sheet_size_hides_no_row(read):
    content = workbook(Data=[["text", "label"], ["a", "=2+3"], ["b", 0]])
    content = rewritten(content, b"<f>2+3</f>", b"<f>2+3</f><v>5</v>")
    content = rewritten(content, b'ref="A1:B3"', b'ref="A1"')
    assert read("x.xlsx", content) == [("a", "5"), ("b", "0")]


def test_workbooks_that_are_refused(read, monkeypatch):
    content = workbook(Data=[["text", "label"], ["a", 1]])
    monkeypatch.setattr(excel, "MAX_ROWS", 1000)
    with pytest.raises(UserError, match="over 1,000 rows"):
        read("far.xlsx", rewritten(content, b'<row r="2"', b'<row r="999999999"'))
    with pytest.raises(UserError, match="workbook is empty"):
        read("empty.xlsx", workbook())
    with pytest.raises(UserError, match=r"Excel 97 \(.xls\).*Save it as CSV"):
        read("old.xls", b"\xd0\xcf\x11\xe0" + bytes(600))
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as writer:
        writer.writestr("train.csv", CLEAN)
    with pytest.raises(UserError, match="not an Excel workbook"):
        read("x.zip", archive.getvalue())
    monkeypatch.setattr(excel, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(UserError, match="unpacks to over 1,000 bytes"):
        read("x.xlsx", content)


def test_a_json_array_may_be_one_line_longer_than_the_limit_for_lines(read):
    rows = [(f"{number} " + "word " * 20_000, str(number % 2)) for number in range(110)]
    content = json.dumps([{"text": text, "label": int(label)} for text, label in rows])
    assert len(content) > text_file.MAX_LINE_CHARACTERS
    assert read("x.json", content) == rows


@hypothesis.given(
    st.lists(st.dictionaries(st.text("a]"), st.text('a"\\],{}\n猫') | st.lists(st.none() | st.booleans())), max_size=5),
    st.sampled_from([None, 0, 2]),
    st.integers(1, 40),
)
def test_an_array_is_read_as_json_reads_it_wherever_the_blocks_end(tmp_path_factory, objects, indent, block_size):
    path = tmp_path_factory.getbasetemp() / "array.json"
    text = json.dumps(objects, indent=indent, ensure_ascii=False)
    path.write_text(text, encoding="utf-8")
    file = TextFile(path)
    file.blocks = lambda: (text[start : start + block_size] for start in range(0, len(text), block_size))
    assert [value for _, value in json_rows.json_objects(file)] == objects


def test_a_list_of_one_label_is_that_label(read):
    lines = [json.dumps({"id": 1, "text": text, "label": [label], "Comments": []}) for text, label in ROWS]
    assert read("x.jsonl", "\n".join(lines)) == ROWS
    with pytest.raises(UserError, match="line 1: the label is empty"):
        read("x.jsonl", '{"text": "a", "label": []}')


def test_fasttext_lines(read, write):
    rows = [("a fine, long film", "pos"), ("dull", "neg")]
    assert read("x.txt", "__label__pos a fine, long film\n\n__label__neg dull\n") == rows
    assert read("x.train", "a fine, long film __label__pos\ndull __label__neg\n") == rows
    assert read("x.txt", "__label__pos a fine film\n", False) == [("a fine film",)]

    several = write("several.txt", "__label__a __label__b one\n__label__b two\n")
    assert labelled.read_file(several, FileSettings(), several=True).targets.tolist() == [[1, 1], [0, 1]]
    with pytest.raises(UserError, match=r"line 1: .*--multi_label"):
        labelled.read_file(several, FileSettings())


def test_a_table_whose_labels_are_fasttext_s(read):
    content = "__label__a\tone more\n__label__b\ttwo more\n__label__a\tthree\n"
    assert [label for _, label in read("x.tsv", content)] == ["a", "b", "a"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("x.tsv", "Ann\tB-PER\nLee\tI-PER\nleft\tO\n\nWe\tO\nstayed\tO\n"),
        ("x.txt", "-DOCSTART- -X- -X- O\n\nAnn NNP B-NP B-PER\nleft VBD B-VP O\n"),
        ("x.txt", "王 B-PER\n明 I-PER\n来 O\n了 O\n"),
        ("x.csv", "word,tag\n" + "Ann,B-per\nleft,O\n" * 9),
        ("x.tsv", "We\tPRON\nleft\tVERB\n.\tPUNCT\n\nGo\tVERB\n!\tPUNCT\n\n"),
        ("x.jsonl", '{"tokens": ["Ann", "left"], "ner_tags": [1, 0]}\n{"tokens": ["Go"], "ner_tags": [0]}\n'),
        ("x.jsonl", '{"tokens": ["Ann", "left"], "labels": ["B-PER", "O"]}\n'),
    ],
)
def test_tagging_data_is_refused_as_such(read, name, content):
    with pytest.raises(UserError, match="this is tagging data"):
        read(name, content)


def test_single_words_can_still_be_classified(read):
    assert read("x.tsv", "text\tlabel\nAnn\tO\nBob\tB\nCy\tA\n") == [("Ann", "O"), ("Bob", "B"), ("Cy", "A")]
    assert read("x.tsv", "a\tO\nb\tB-x\nc\tO\n", delimiter="tab") == [("a", "O"), ("b", "B-x"), ("c", "O")]


def test_a_folder_for_each_class(write, rows_of, tmp_path, capsys):
    write("train/pos/1.txt", "a fine\r\nfilm\r\n")
    write("train/pos/.DS_Store", bytes(9))
    write("train/neg/2.txt", "这家餐厅的菜太难吃了，不会再来。".encode("gbk"))
    write("train/neg/3.txt", "今天天气不好，不适合出门散步。".encode("gbk"))
    write("train/unsup/4.txt", "no label")
    write("train/README", "not an example")
    assert rows_of(str(tmp_path / "train")) == [
        ("这家餐厅的菜太难吃了，不会再来。", "neg"),
        ("今天天气不好，不适合出门散步。", "neg"),
        ("a fine\nfilm", "pos"),
    ]
    log = capsys.readouterr().err
    assert log.count("is not UTF-8") == 1
    assert "unsup is left out" in log
    assert "not README" in log
    assert rows_of(str(tmp_path / "train" / "unsup"), False) == [("no label",)]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["a.txt"], "no subfolder for each class"),
        (["train/a.txt", "test/a.txt"], "splits, not classes"),
        (["films/pos/a.txt"], "a folder inside a class"),
        (["pos/rows.csv"], "rows.csv is a table"),
    ],
)
def test_folders_that_are_not_classes(write, rows_of, tmp_path, names, message):
    for name in names:
        write(f"data/{name}", "some text")
    with pytest.raises(UserError, match=message):
        rows_of(str(tmp_path / "data"))


def test_rows_in_memory_are_the_rows_of_the_file(write):
    from_file = labelled.read_file(write("x.csv", CLEAN), FileSettings())
    frame = pandas.DataFrame(RECORDS, index=list("edcba"))
    for rows in (RECORDS, frame, frame.astype("category"), pandas.DataFrame(ROWS)):
        assert labelled.read_file(MemoryTable(rows, "train"), FileSettings()).fingerprint() == from_file.fingerprint()


@pytest.mark.parametrize("missing", [None, np.nan, pandas.NA, pandas.NaT])
def test_a_missing_value_in_memory_is_no_label(rows_of, missing):
    records = [{"text": "a", "label": np.int64(1)}, {"text": "b", "label": missing}]
    for rows, name in ((records, "list"), (pandas.DataFrame(records), "DataFrame")):
        with pytest.raises(UserError, match=f"the `train` {name}, row 1: 'label' is missing"):
            rows_of(MemoryTable(rows, "train"))


def test_several_labels_in_a_data_frame():
    frame = pandas.DataFrame({"text": list("abc"), "labels": [np.array(["x", "y"]), ("y",), np.nan]})
    data = labelled.read_file(MemoryTable(frame, "train"), FileSettings(), several=True)
    assert data.targets.tolist() == [[1, 1], [0, 1], [0, 0]]


def test_bad_rows_in_memory(rows_of):
    with pytest.raises(UserError, match="row 1: expected a dict"):
        rows_of(MemoryTable([RECORDS[0], "text"], "train"))
    endless = []
    endless.append(endless)
    with pytest.raises(UserError, match=r"row 0: .*nested over 100 deep"):
        rows_of(MemoryTable([RECORDS[0] | {"extra": endless}], "train"))


def test_every_row_of_a_data_frame_is_an_example(capsys):
    frame = pandas.DataFrame({"a": ["one two", "", "three"], "b": ["x y", "z", ""]})
    assert [row.texts for row in from_memory(frame, 1, hints=("a", "label"))] == [("one two",), ("",), ("three",)]
    assert next(row.texts for row in from_memory(frame, None, text_column="b", pair_column=0)) == ("x y", "one two")
    assert from_memory(frame[:0], 1) == []
    assert not capsys.readouterr().err


def test_records_name_every_column(write):
    file = ExampleFile(write("x.csv", "1,7,a b\n0,8,c d\n1,9,e f\n"), FileSettings(), labelled=True)
    assert next(file.records()) == {"label": "1", "column_1": "7", "text": "a b"}
    assert file.label_key == "label"


@pytest.mark.parametrize(
    ("name", "content", "texts"),
    [
        ("wiki_00", '{"id": "1", "title": "T", "text": "A.\\nB."}\n{"id": "2", "text": null}\n', ["A.\nB."]),
        ("x.jsonl", '{"doc": "A b.", "meta": {"source": "web"}}\n', ["A b."]),
        ("x.csv", "Preface\n" + "One two three.\n" * 6, ["Preface", *["One two three."] * 6]),
        ("x.csv", "Oil climbs | Reuters\nChips fall | AP\n", ["Oil climbs | Reuters", "Chips fall | AP"]),
        ("x.txt", "__label__a one two\n", ["one two"]),
        ("x.txt", "one\ttwo\nthree\tfour\n", None),
        ("x.txt", '{"a": 1} is how JSON looks.\n[{"b" or so.\n', None),
    ],
)
def test_a_corpus_is_a_table_or_plain_text(write, name, content, texts):
    path = write(name, content)
    assert is_table(path, None) == (texts is not None)
    if texts:
        assert list(column_texts(path, None, None)) == texts


def test_a_corpus_asks_for_its_column(write):
    path = write("x.csv", "title,content\nA b,C d.\n")
    with pytest.raises(UserError, match="--text_column"):
        list(column_texts(path, None, None))
    assert list(column_texts(path, None, "content")) == ["C d."]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["x.parquet", "x.json", "x.jsonl", "x.csv"])
def test_a_corpus_is_never_held_whole(tmp_path, name):
    frame = pandas.DataFrame({"text": [f"{number} " + "word " * 400 for number in range(24_000)]})
    path = tmp_path / name
    if name == "x.parquet":
        frame.to_parquet(path)
    elif name == "x.csv":
        frame.to_csv(path)
    else:
        frame.to_json(path, orient="records", lines=name == "x.jsonl")
    tracemalloc.start()
    try:
        characters = sum(map(len, column_texts(path, None, None)))
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert characters == frame["text"].str.len().sum()
    assert peak_bytes < characters / 3


def test_the_reader_loads_no_heavy_library():
    code = "import sys, bert_zoo.inputs.text_column; print({'tensorflow', 'pyarrow', 'openpyxl'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
