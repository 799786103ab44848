"""Excel's sheets and cells, and rows and headers as spreadsheets and surveys have them."""

import io
from pathlib import Path

import openpyxl
import pytest

from bert_zoo import UserError
from bert_zoo.corpus import reading
from bert_zoo.inputs import labelled
from bert_zoo.inputs.examples import ExampleFile
from bert_zoo.settings.commands import FileSettings
from tests.inputs.samples import as_csv
from tests.inputs.test_formats import rewritten, workbook

ANSWERS = [(f"the {thing} was not as it should be", "no") for thing in ("bed", "lift", "tea")]
ANSWERS += [(f"we liked the {thing} very much", "yes") for thing in ("pool", "view")]


def test_a_sheet_is_never_picked_in_silence(read, write):
    content = workbook(Notes=[["read me"]], **{"2024": [["text", "label"], ["a", "x"]]})  # after an empty sheet
    with pytest.raises(UserError, match=r"several sheets \(Notes, 2024\).*--sheet"):
        read("x.xlsx", content)
    assert read("x.xlsx", content, sheet="2024") == read("x.xlsx", content, sheet="2") == [("a", "x")]
    (corpus,) = reading.open_files([Path(write("x.xlsx", content))], reading.Options(sheet="notes"))
    assert "".join(corpus.lines()).strip() == "read me"
    with pytest.raises(UserError, match="--sheet=3 is not one of its sheets: 0 'Sheet', 1 'Notes'"):
        read("x.xlsx", content, sheet="3")
    with pytest.raises(UserError, match="the sheet 'Sheet' is empty"):
        read("x.xlsx", content, sheet="0")


def test_a_zero_that_a_library_stored_for_a_formula_is_no_result(read):
    def as_xlsxwriter_saves(formula):
        content = workbook(Data=[["text", "label"], [formula, "a"]])
        return rewritten(content, b"</f>", b"</f><v>0</v>")

    assert read("x.xlsx", as_xlsxwriter_saves("=D so good")) == [("=D so good", "a")]
    with pytest.raises(UserError, match="row 2: 'text' has a formula with no stored result, in A2"):
        read("x.xlsx", as_xlsxwriter_saves("=TRIM(C2)"))
    calculated = rewritten(as_xlsxwriter_saves("=C2"), b'fullCalcOnLoad="1"', b"")
    assert read("x.xlsx", calculated) == [("0", "a")]
    assert read("x.xlsx", workbook(Data=[["text", "label", "size"], ["b", "a", "=LEN(A2)"]])) == [("b", "a")]


@pytest.mark.parametrize("error", ["#REF!", "=#REF!", "#DIV/0!"])
def test_an_error_is_a_missing_label(write, error):
    path = write("x.xlsx", workbook(Data=[["text", "label"], ["a", "x"], ["b", "y"], ["c", error]]))
    with pytest.raises(UserError, match=r"row 4: .* marks a missing label"):
        labelled.read_file(path, FileSettings())


def test_an_escaped_carriage_return_is_a_line_break(read):
    content = workbook(Data=[["text", "label"], ["one_x000D_two_x000D_\nthree", "a"]])
    assert read("x.xlsx", content) == [("one\ntwo\nthree", "a")]


def test_ids_are_read_as_they_are_shown(write):
    book = openpyxl.Workbook()
    book.active.append(["text", "label", "code", "price"])
    for row in (["a", 42, 1234567, 0.125], ["b", 7, 12, 3]):
        book.active.append(row)
        for cell, shown in zip(book.active[book.active.max_row][1:], ["0000", '"A"00\\-000', "0.00"], strict=True):
            cell.number_format = shown
    book.save(file := io.BytesIO())
    path = write("x.xlsx", file.getvalue())
    assert [list(row.values()) for row in ExampleFile(path, FileSettings(), False).records()] == [
        ["a", "0042", "A1234-567", 0.125],
        ["b", "0007", "A00-012", 3],
    ]
    assert labelled.read_file(path, FileSettings()).labels == ("0007", "0042")
    assert labelled.read_file(path, FileSettings(), ("7", "42")).targets == [1, 0]
    assert labelled.read_file(path, FileSettings(literal_labels=True)).labels == ("7", "42")


def test_a_survey_s_long_header(read):
    assert read("x.csv", as_csv([("Tell us about your stay with us", "Would return"), *ANSWERS])) == ANSWERS
    for first_row in [("How was your stay with us?", "again"), ("it was neither here nor there", "maybe")]:
        with pytest.raises(UserError, match="--header or --noheader"):
            read("x.csv", as_csv([first_row, *ANSWERS]))
    few_shot = [("it was neither here nor there", "maybe"), *ANSWERS, ("do not ask me that", "never")]
    assert read("x.csv", as_csv(few_shot)) == few_shot


def test_the_header_of_one_column(read):
    texts = [row[:1] for row in ANSWERS]
    assert read("x.csv", as_csv([("Guest comment body",), *texts]), False) == texts
    for top in ("Hotel guest review", "How was your stay with us?"):
        with pytest.raises(UserError, match="--header or --noheader"):
            read("x.csv", as_csv([(top,), *texts]), False)


def test_examples_above_the_header_are_not_skipped(read):
    content = as_csv([ANSWERS[0], ("text", "label"), *ANSWERS[1:]])
    with pytest.raises(UserError, match=r"line 1: this looks like an example.*--header"):
        read("x.csv", content)
    assert read("x.csv", content, header=True) == ANSWERS[1:]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("x.csv", "text\none\n\ntwo\n\n"),
        ("x.csv", "id,text\n1,one\n,\n\n3,two\n,\n"),
        ("x.xlsx", workbook(Data=[["id", "text"], [1, "one"], [], [3, "two"]])),
    ],
    ids=["one column", "two columns", "sheet"],
)
def test_a_blank_row_gets_no_answer(read, name, content):
    assert read(name, content, False) == [("one",), ("two",)]


def test_texts_to_answer_keep_their_line_ends(read, write, rows_of, tmp_path):
    content = 'text,label\r\n"Hi,\r\nMia",a\r\n'
    assert read("x.csv", content, False) == [("Hi,\r\nMia",)]
    assert read("x.csv", content) == [("Hi,\nMia", "a")]
    write("mail/1.txt", "Hi,\r\nMia\r\n")
    assert rows_of(str(tmp_path / "mail"), False) == [("Hi,\r\nMia",)]


def test_a_folder_with_both_files_and_subfolders(write, rows_of, tmp_path):
    for name in ("README.md", "old/c.txt"):
        write(f"mail/{name}", name)
    assert rows_of(str(tmp_path / "mail"), False) == [("old/c.txt",)]
    write("mail/a.txt", "a")
    with pytest.raises(UserError, match=r"its own files \(a.txt\) or those of its subfolders \(old\)"):
        rows_of(str(tmp_path / "mail"), False)
    write("mail/b.txt", "b")
    assert rows_of(str(tmp_path / "mail"), False) == [("a",), ("b",)]


def test_records_keep_json_s_types(write):
    path = write("x.jsonl", '{"id": 98765432109876543210, "text": "7", "more": {"a": [1, 0.5, false]}, "far": 1e999}')
    (record,) = ExampleFile(path, FileSettings(), labelled=False).records()
    assert record == {"id": 98765432109876543210, "text": "7", "more": {"a": [1, 0.5, False]}, "far": "1e999"}
