"""Classes as labelling tools and data hubs write them."""

import io
import json
import subprocess
import sys

import pyarrow
import pytest
from pyarrow import parquet

from bert_zoo import UserError
from bert_zoo.inputs import labelled
from bert_zoo.inputs.examples import ExampleFile
from bert_zoo.settings.commands import DistillSettings, FileSettings
from tests.inputs.samples import as_csv, json_lines, label_studio_task, with_class_names

TEXTS = ["the soup was cold", "what a view", "no towels again"]
LABELS = ["food", "room", "room"]
ROWS = list(zip(TEXTS, LABELS, strict=True))


@pytest.fixture
def load(write):
    def load(name, content, classes=None, several=False, **flags):
        return labelled.read_file(write(name, content), FileSettings(**flags), classes, several=several)

    return load


def choice(*names, control="aspect"):
    return {"from_name": control, "type": "choices", "value": {"choices": list(names)}}


def numbered(names, numbers):
    file = io.BytesIO()
    parquet.write_table(with_class_names({"text": TEXTS, "label": numbers}, "label", names), file)
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("hub.parquet", numbered(["room", "food"], [1, 0, 0])),
        ("choice.jsonl", json_lines({"text": text, "accept": [label], "answer": "accept"} for text, label in ROWS)),
        (
            "prodigy.csv",
            as_csv([("text", "label", "answer"), *((*row, "accept") for row in ROWS), ["a", "b", "reject"]]),
        ),
        (
            "edited.csv",
            as_csv([["May"], ("TEXT", "Label", "Answer"), *((*row, "Accept ") for row in ROWS)]) + "a,b,reject",
        ),
        ("studio.json", json.dumps([label_studio_task(text, [choice(label)]) for text, label in ROWS])),
        ("cats.json", json.dumps([[text, {"cats": {"food": 0, "room": 0} | {label: 1}}] for text, label in ROWS])),
        ("dict.jsonl", json_lines({"text": text, "labels": {"pool": False, label: True}} for text, label in ROWS)),
        ("lists.csv", as_csv([("text", "label"), *((text, [label]) for text, label in ROWS)])),
        ("fasttext.txt", "".join(f"__label__{label}\t{text}\n" for text, label in ROWS)),
    ],
    ids=lambda value: value if len(value) < 15 else "",
)
def test_every_layout_gives_the_same_rows_and_logs_one(load, capsys, name, content):
    data = load(name, content)
    assert [(*example.texts, example.label) for example in data.examples] == ROWS
    assert capsys.readouterr().err.count("is read as 'the soup was cold', with the label 'food'.") == 1
    assert load(name, content, several=True).targets.tolist() == [[1, 0], [0, 1], [0, 1]]


def test_class_numbers_mean_what_their_own_file_says(load):
    train = load("train.parquet", numbered(["food", "room"], [0, 1, 1]))
    assert load("test.parquet", numbered(["room", "food"], [1, 0, 0]), train.labels).targets == train.targets
    with pytest.raises(UserError, match="row 2: '-1' marks unlabelled rows"):
        load("x.parquet", numbered(["food", "room"], [0, 1, -1]))
    with pytest.raises(UserError, match="row 1: '2' is not the number of one of the 2 classes"):
        load("x.parquet", numbered(["food", "room"], [0, 2, 1]))


def test_a_model_that_knows_the_stored_labels_is_scored_by_them(load):
    content = numbered(["room", "food"], [1, 0, 0])
    assert load("x.parquet", content, ("0", "1")).targets == [1, 0, 0]
    assert load("x.parquet", content, ()).targets == [1.0, 0.0, 0.0]
    assert load("x.txt", "__label__b\tone\n__label__a\ttwo\n__label__a\tsix\n", ("__label__a", "__label__b")).targets[0]
    plain = load("x.csv", as_csv([("text", "label"), *zip(TEXTS, "100", strict=True)]))
    assert load("x.parquet", content, literal_labels=True).fingerprint() == plain.fingerprint()


def test_a_saved_dataset_has_its_shards_in_order(write, rows_of, tmp_path):
    rows = with_class_names({"text": TEXTS, "label": [0, 1, 1]}, "label", ["food", "room"])
    for name, shard in (("b.arrow", rows[:2]), ("a.arrow", rows[2:])):
        with pyarrow.ipc.new_stream(write(f"all/train/{name}", ""), rows.schema) as writer:
            writer.write_table(shard)
    write("all/train/state.json", json.dumps({"_data_files": [{"filename": "b.arrow"}, {"filename": "a.arrow"}]}))
    write("all/train/dataset_info.json", "{}")
    write("all/dataset_dict.json", '{"splits": ["train"]}')
    assert rows_of(str(tmp_path / "all/train")) == ROWS
    with pytest.raises(UserError, match=r"a folder for each split \(train\)"):
        rows_of(str(tmp_path / "all"))


def test_times_in_nanoseconds_need_no_pandas(tmp_path):
    times = pyarrow.array([1, 2, 3], pyarrow.timestamp("ns"))
    columns = {"text": TEXTS, "at": times, "all": pyarrow.ListArray.from_arrays([0, 1, 2, 3], times)}
    parquet.write_table(pyarrow.table(columns), tmp_path / "x.parquet")
    (tmp_path / "pandas.py").write_text("raise ImportError")
    code = f"""import sys; sys.path.insert(0, {str(tmp_path)!r})
from bert_zoo.inputs.examples import ExampleFile, FileSettings
print(*(row["at"] for row in ExampleFile({str(tmp_path / "x.parquet")!r}, FileSettings(), False).records()))"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip().endswith("00:00:00.000000003")


def test_prodigy_s_rejected_rows_are_answered_but_not_learned(load, read, capsys):
    answers = ["accept", "reject", "accept", "ignore"]
    content = json_lines({"text": f"t{n}", "label": "ab"[n > 1], "answer": each} for n, each in enumerate(answers))
    assert [example.line for example in load("x.jsonl", content).examples] == [1, 3]
    assert "left out 1 rejected row(s) and 1 ignored row(s)" in capsys.readouterr().err
    assert len(load("x.jsonl", content, literal_labels=True).examples) == len(read("x.jsonl", content, False)) == 4

    one_question = content.replace('"b"', '"a"')
    with pytest.raises(UserError, match="--label_column=answer"):
        load("x.jsonl", one_question)
    assert load("x.jsonl", one_question, label_column="answer").targets == [0, 1, 0]


def test_label_studio_s_annotators_vote(load, read, capsys):
    food, room = [choice("food")], [choice("room")]
    tasks = [
        label_studio_task(str(n), *votes) for n, votes in enumerate([[food, room, room], [food, room], [], [food]])
    ]
    tasks.append(label_studio_task("4", room, room, food))
    tasks[-1]["annotations"][2]["ground_truth"] = True
    tasks.append(label_studio_task("5", room))
    tasks[-1]["annotations"][0]["was_cancelled"] = True
    assert read("x.json", json.dumps(tasks)) == [("0", "room"), ("3", "food"), ("4", "food")]
    assert "1 task(s) whose annotators disagree and 2 task(s) with no annotation" in capsys.readouterr().err
    assert len(read("x.json", json.dumps(tasks), False)) == 6


def test_label_studio_with_two_questions_asks_which(read):
    content = json.dumps(
        [label_studio_task(text, [choice(label), choice("sad", control="mood")]) for text, label in ROWS]
    )
    with pytest.raises(UserError, match=r"aspect, mood\. .*--label_column"):
        read("x.json", content)
    assert read("x.json", content, label_column="aspect") == ROWS


def test_label_studio_s_flat_export(load):
    answers = ["food", {"choices": ["food", "room"]}, "room"]
    rows = [{"text": a, "label": b, "annotator": 1, "annotation_id": 7} for a, b in zip(TEXTS, answers, strict=True)]
    assert load("x.json", json.dumps(rows), several=True).targets.tolist() == [[1, 0], [1, 1], [0, 1]]


@pytest.mark.parametrize("spell", [list, str, lambda marks: str(marks).replace(",", "."), lambda m: [*map(bool, m)]])
def test_lists_of_0_and_1_give_classes_by_position(load, spell):
    marks = [[1, 0, 0, 1], [0, 0, 0, 0], [0, 1, 0, 1]]
    content = json_lines({"text": text, "labels": spell(row)} for text, row in zip(TEXTS, marks, strict=True))
    data = load("x.jsonl", content, several=True)
    assert (data.labels, data.targets.tolist()) == (("0", "1", "2", "3"), marks)
    with pytest.raises(UserError, match="'3' is not one of"):
        load("x.jsonl", content, ("0", "1"), several=True)


def test_lists_of_class_numbers_are_not_marks(load):
    def with_lists(*lists, **arguments):
        return load("x.jsonl", json_lines({"text": "a b", "label": each} for each in lists), **arguments)

    assert with_lists([0], [0, 1], [1], several=True).targets.tolist() == [[1, 0], [1, 1], [0, 1]]
    assert with_lists([0, 1], [1, 0]).targets == [1, 0]
    with pytest.raises(UserError, match="line 2: expected a 0 or a 1 for each of 3 classes"):
        with_lists([1, 0, 0], [1, 0], several=True)


def test_rows_that_a_layout_changes_have_places_of_their_own(write):
    """`relabel` and `sflm split` find rows again by their places, and must not copy the file's own lines."""
    tasks = [label_studio_task(text, [choice(label)]) for text, label in ROWS]
    file = ExampleFile(write("x.json", json.dumps(tasks)), FileSettings(), labelled=True)
    assert ([example.line for example in file], file.table.format) == ([1, 2, 3], "rewritten")
    assert next(file.records()) == {"id": 1, "text": TEXTS[0], "label": ["food"]}


def test_training_on_texts_alone_logs_one_and_cleans_them(write, capsys):
    settings = DistillSettings(model="m", input="i", output="o")
    file = ExampleFile(write("x.csv", 'text\r\n"a\r\nb"\r\n\r\nc\r\n'), settings, labelled=False)
    assert [example.texts for example in file] == [("a\nb",), ("c",)]
    assert r"line 2 is read as 'a\nb'." in capsys.readouterr().err
