import csv
import json

import pytest

import bert_zoo
from bert_zoo.inputs.examples import Example
from bert_zoo.inputs.labelled import Labelled
from bert_zoo.workflows import relabel


def rows_of(path, **dialect):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file, **dialect))


def test_flipped_labels_come_first_and_their_corrections_merge(sample, pretrained, tmp_path, cli):
    header, *clean = rows_of(sample / "train.csv")
    clean[3][0] = "=the fig plum pear lime ."
    noisy = [[text, {3: "动物", 40: "fruit"}.get(row, label)] for row, (text, label) in enumerate(clean)]
    (source := tmp_path / "noisy.csv").write_text("".join(",".join(row) + "\n" for row in [header, *noisy]))
    flags = {"model": pretrained, "input": source, "folds": 2, "epochs": 20, "batch_size": 16, "learning_rate": 1e-3}
    sheet = bert_zoo.relabel(**flags, output=tmp_path / "suspects.csv")
    names, *found = rows_of(sheet)
    assert names == ["row", "text", "label", "suggested", "score", "corrected"]
    assert sorted(row[:4] for row in found[:2]) == [
        ["3", "'=the fig plum pear lime .", "动物", "fruit"],
        ["40", clean[40][0], "fruit", "动物"],
    ]
    assert [row[4] for row in found] == sorted((row[4] for row in found), key=float, reverse=True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["noisy.csv", "suspects.csv"]
    with sheet.open("w", encoding="utf-16", newline="") as file:  # as a spreadsheet may save it
        csv.writer(file, delimiter=";").writerows([names, *([*row[:5], row[3]] for row in found[:2]), *found[2:]])
    cli("relabel", **flags, output=sheet).refused("exists")
    cli("relabel", input=source, corrections=sheet, output=source, overwrite=True).refused("also an input")
    assert "changes 2 of the 64" in cli("relabel", input=source, corrections=sheet, output=tmp_path / "new.csv").err
    assert rows_of(tmp_path / "new.csv") == [header, *clean]


def test_folds_keep_copies_together_and_spread_the_classes():
    examples = [Example((str(row % 30),), "ab"[row % 3 == 0]) for row in range(60)]
    fold = relabel.folds(Labelled("x", examples, ("a", "b")), 5, 0)
    assert fold[:30].tolist() == fold[30:].tolist()
    assert sorted(fold[:30:3]) == [0, 0, 1, 1, 2, 2, 3, 3, 4, 4]


@pytest.fixture
def merge(tmp_path, cli):
    def run(name, text, corrections, output=None, **flags):
        (tmp_path / name).write_text(text)
        (tmp_path / "sheet.csv").write_text("row,text,label,suggested,score,corrected\n" + corrections)
        output = tmp_path / (output or f"new_{name}")
        return cli("relabel", input=tmp_path / name, corrections=tmp_path / "sheet.csv", output=output, **flags), output

    return run


TABLE = 'id\ttext\tlabel\n1\ta "fine" film\t007\n2\tdull stuff\t010\n'


def test_a_table_keeps_its_other_cells_and_the_spelling_of_its_labels(merge):
    _, output = merge("rows.tsv", TABLE, '0,"a ""fine"" film",7,10,0.9,\n1,dull stuff,7,7,0.8,\n')
    assert output.read_text() == TABLE.replace("010", "007")


@pytest.mark.parametrize("layout", ["{}\n\n{}\n", "[\n{},\n{}\n]"])
def test_json_keeps_its_types(merge, layout):
    rows = [{"text": "good film", "label": 0, "more": [1.5, None]}, {"text": "dull", "label": 1}]
    _, output = merge("rows.json", layout.format(*map(json.dumps, rows)), "0,good film,0,1,0.9,1\n")
    assert list(map(json.loads, output.read_text().splitlines())) == [rows[0] | {"label": 1}, rows[1]]


@pytest.mark.parametrize(
    ("corrections", "cause"),
    [
        ("2,dull stuff,010,007,0.9,007\n", "not a row"),
        ("0,dull stuff,010,007,0.9,007\n", "another text"),
        ("1,dull stuff,010,007,0.9,great\n", "--new_labels"),
        ("1,dull stuff,010,007,0.9,007\n1,dull, stuff,010,007,0.9,007\n", "column(s)"),
    ],
)
def test_a_wrong_sheet_is_refused_at_its_line(merge, corrections, cause):
    done, output = merge("rows.tsv", TABLE, corrections)
    done.refused(cause)
    assert "sheet.csv, line" in done.err
    assert not output.exists()


def test_a_new_label_must_be_asked_for(merge):
    _, output = merge("rows.tsv", TABLE, "1,dull stuff,010,007,0.9,great\n", "new.csv", new_labels=True)
    assert rows_of(output)[2] == ["2", "dull stuff", "great"]


def test_a_sheet_may_spell_its_accents_another_way(merge):
    _, output = merge("rows.tsv", TABLE.replace("dull", "caf\u00e9"), "1,cafe\u0301 stuff,010,007,0.9,007\n", "new.csv")
    assert rows_of(output)[2] == ["2", "caf\u00e9 stuff", "007"]
