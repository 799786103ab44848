"""Delimited files and JSON Lines, as people save them."""

import bz2
import csv
import gzip
import json
import lzma

import hypothesis
import pytest
from hypothesis import strategies as st

from bert_zoo import UserError
from bert_zoo.inputs.examples import ExampleFile
from bert_zoo.settings.commands import FileSettings
from tests.inputs.samples import CLEAN, ROWS, as_csv


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("clean.csv", CLEAN),
        ("bom.csv", CLEAN.encode("utf-8-sig")),
        ("utf16.csv", CLEAN.encode("utf-16")),
        ("utf16_no_bom.csv", CLEAN.encode("utf-16-le")),
        ("windows.csv", CLEAN.replace("\n", "\r\n").encode("cp1252")),
        ("old_mac.csv", CLEAN.replace("\n", "\r")),
        ("packed.csv.gz", gzip.compress(CLEAN.encode(), mtime=0)),
        ("packed.csv.bz2", bz2.compress(CLEAN.encode())),
        ("packed.CSV.xz", lzma.compress(CLEAN.encode("utf-16"))),
        ("numbered.csv", as_csv([(0, 1), *ROWS])),
        ("numbered_with_index.csv", as_csv([("", 0, 1), *((n, *row) for n, row in enumerate(ROWS))])),
        ("semicolons.csv", as_csv([("text", "label"), *ROWS], delimiter=";")),
        ("excel_hint.csv", "sep=;\n" + as_csv([("text", "label"), *ROWS], delimiter=";")),
        ("quoted.tsv", as_csv([("text", "label"), *ROWS], delimiter="\t")),
        ("no_header.csv", as_csv(ROWS)),
        ("label_first.csv", as_csv(row[::-1] for row in ROWS)),
        ("title.csv", "Survey of May\n\n" + CLEAN),
        ("title_with_comma.csv", "Survey, May\n" + CLEAN),
        ("array.json", json.dumps([{"text": a, "label": b} for a, b in ROWS], indent=1)),
        ("blank_rows.csv", CLEAN.replace("n/a", "\n,\nn/a") + "\n\n"),
        ("spelling.csv", as_csv([(" Text ", "LABEL"), *ROWS])),
        ("indexed.csv", as_csv([("", "review", "stars"), *((n, *row) for n, row in enumerate(ROWS))])),
        ("rows.jsonl", "".join(json.dumps({"label": b, "id": 7, "sentence": a}) + "\n" for a, b in ROWS)),
    ],
    ids=lambda value: value if isinstance(value, str) and "," not in value and len(value) < 20 else "",
)
def test_the_same_rows_however_they_were_saved(read, name, content):
    assert read(name, content) == ROWS


def test_gb18030(read):
    text = "文本,标签\n今天天气很好，适合出门,好\n这家餐厅的菜太难吃了,差\n"
    assert read("zh.csv", text.encode("gb18030")) == [("今天天气很好，适合出门", "好"), ("这家餐厅的菜太难吃了", "差")]


def test_a_title_above_a_header_of_unknown_names(read, capsys):
    assert read("x.csv", "Survey,\n\n" + as_csv([("note", "ok"), *ROWS * 2])) == ROWS * 2
    assert "skipped 2 line(s) above the header" in capsys.readouterr().err


def test_a_long_file_with_no_header_that_is_sorted_by_label(read):
    rows = [(f"row {number} of many", "ab"[number > 2500]) for number in range(3000)]
    assert read("x.csv", as_csv(rows)) == read("x.tsv", as_csv((row[::-1] for row in rows), delimiter="\t")) == rows


def test_stray_quotes_in_a_tsv_merge_no_rows(read):
    rows = [('"it opens here', "1"), ("a\u2028b", "0"), ('and closes here"', "1"), ('"whole"', "0")]
    assert read("glue.tsv", "sentence\tlabel\n" + "".join(f"{a}\t{b}\n" for a, b in rows)) == rows


def test_columns_by_name_or_number(read):
    text = "a,b,c\nfirst one,second one,1\nthird one,fourth one,0\n"
    assert read("x.csv", text, text_column="B", label_column="2") == [("second one", "1"), ("fourth one", "0")]
    assert read("x.csv", text, text_column="1", pair_column="a")[0] == ("second one", "first one", "1")


def test_pairs_are_found_by_their_names(read):
    assert read("x.csv", "label,hypothesis,premise\n1,h,p\n") == [("p", "h", "1")]


def test_json_labels_keep_their_spelling(read):
    text = '{"text": "a", "label": 1.50}\n{"text": 7, "label": true}\n{"text": "\\ud83d", "label": 3}\n'
    assert read("x.jsonl", text) == [("a", "1.50"), ("7", "true"), ("\ufffd", "3")]


def test_plain_text_is_one_example_a_line(read, capsys):
    assert read("x.txt", 'review\none, two\n\n"three, four\n', False) == [("review",), ("one, two",), ('"three, four',)]
    assert "skipped 1 blank row" in capsys.readouterr().err


def test_unlabelled_reading_ignores_a_label_column(read):
    assert read("x.csv", as_csv(row[::-1] for row in ROWS), False, 1) == [row[:1] for row in ROWS]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("x.csv", "", "x.csv: the file is empty"),
        ("x.csv", "text,label\n", "header but no rows"),
        ("x.csv", "text,label\na,1\nb, c,0\n", "x.csv, line 3: 3 column"),
        ("x.csv", "text,label\na,1\nb\nc,1\n", "line 3: 1 column"),
        ("x.csv", "text,label\na,1\nb,\n", "line 3: the label is empty"),
        ("x.csv", 'text,label\na,1\n"b,0\nc,1\n', "line 3: broken quoting"),
        ("x.csv", "text,label\na,1\ntext,label\n", "line 3: the header comes again"),
        ("x.csv", "a,b,label\nx y,z w,1\nu v,s t,0\n", "--text_column"),
        ("x.tsv", "label\na\nb\na\n", "--text_column"),
        ("x.csv", "text\none\ntwo\n", "--label_column"),
        ("x.csv", "foo,bar\nsome words,x\nother words,y\n", "--header or --noheader"),
        (
            "x.csv",
            "text,label\nééééé,1\n".encode() + b"\xff,0\n",
            "not valid UTF-8.*--encoding=utf-8 finds a damaged line",
        ),
        ("x.xlsx", b"PK\x03\x04", "Excel"),
        ("x.jsonl", '{"text": "a", "label": 1}\n{"text": \n', "line 2: not valid JSON"),
        ("x.jsonl", '{"text": "a", "label": 1}\n{"label": 2}\n', "line 2: 'text' is missing"),
        ("x.json", '[\n{"text": "a", "label": 1},\n\n{"label": 2}]', "line 4: 'text' is missing"),
        ("x.csv", "text,label\n" + "a" * 10_000_001, "line 2: over 10,000,000"),
        ("x.jsonl", '{"text": "a", "label": [1, 2]}\n', "line 1: 'label' holds several values"),
        ("x.csv", "," * 20_000 + "a\n", "over 20,000 columns"),
        ("x.jsonl", "".join(f'{{"{n}": 1}}\n' for n in range(20_001)), "over 20,000 columns"),
        ("x.jsonl", '{"text": "a", "x": ' + "[" * 101 + "]" * 101 + "}", "line 1: .* nested over 100 deep"),
        ("x.jsonl", '{"text": ' + "[" * 100_000, "line 1: .* nested over 100 deep"),
        ("x.json", '[{"text": ' + "[" * 100_000, "line 1: .* nested over 100 deep"),
        ("x.json", '[{"text": "a", "label": 1},\n{"text": "b" "label": 0}]', "line 2: not valid JSON"),
        ("x.json", '[{"text": "a", "label": 1}\n{"text": "b", "label": 0}]', "line 2: not valid JSON"),
        ("x.json", '[{"text": "a", "label": 1}', "ends inside the array"),
        ("x.json", '[{"text": "a", "label": 1}]\n[]', "line 2: .*more text follows"),
        ("x.json", "[ ]", "no rows"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_bad_files_are_refused_by_place_and_cause(read, name, content, message):
    with pytest.raises(UserError, match=message):
        read(name, content)


@hypothesis.given(
    st.lists(st.tuples(st.text('ab ,;|\t"\n猫é', max_size=8), st.sampled_from("01")), min_size=1, max_size=8),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_whatever_the_csv_module_writes_is_read_back(tmp_path_factory, rows, delimiter, quoting):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_text(as_csv([("text", "label"), *rows], delimiter=delimiter, quoting=quoting))
    assert [(*row.texts, row.label) for row in ExampleFile(str(path), FileSettings(), True)] == rows


@hypothesis.settings(max_examples=150)
@hypothesis.given(
    st.lists(st.tuples(st.text('ab ,;"\n', max_size=8), st.sampled_from("01")), min_size=1, max_size=8),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "gb18030", "cp1252"]),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(",;\t"),
    st.sampled_from(["", "A title\n", "\n\n"]),
    st.booleans(),
)
def test_ways_of_saving_can_be_combined(tmp_path_factory, rows, encoding, newline, delimiter, title, packed):
    rows = [("café au lait" if encoding == "cp1252" else "今天天气很好", "1"), *rows]
    text = title + as_csv([("Text ", "LABEL"), *rows], delimiter=delimiter)
    path, data = tmp_path_factory.getbasetemp() / "saved.csv", text.replace("\n", newline).encode(encoding)
    path.write_bytes(gzip.compress(data) if packed else data)
    assert [(*row.texts, row.label) for row in ExampleFile(str(path), FileSettings(), True)] == rows
