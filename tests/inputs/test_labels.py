"""What labels mean: classes, missing values, numbers in two spellings, and scores."""

import pytest

from bert_zoo import UserError
from bert_zoo.inputs import labelled
from bert_zoo.settings.commands import FileSettings
from tests.inputs.samples import as_csv


@pytest.fixture
def with_labels(write):
    """Reads a file with these labels. `classes` are those of a model, if it is a file to score."""

    def with_labels(labels, classes=None, several=False, **flags):
        path = write("x.csv", as_csv([("text", "label"), *(("some words", label) for label in labels)]))
        return labelled.read_file(path, FileSettings(**flags), classes, several=several)

    return with_labels


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["a", "a"], "every row has the label 'a'"),
        (["a", "b", "a|b"], r"line 4: 'a\|b' is several labels"),
        ([n / 7 for n in range(30)], "do not look like classes"),
        ([*range(10_001)] * 2, "there may be 10,000"),
    ],
)
def test_labels_that_are_not_classes(with_labels, labels, message):
    with pytest.raises(UserError, match=message):
        with_labels(labels)


@pytest.mark.parametrize("label", ["Pos", "pos.", "ｐｏｓ"])
def test_labels_that_look_alike_are_refused(with_labels, label):
    for several in (False, True):
        with pytest.raises(UserError, match=f"'pos' and '{label}' look alike.*--literal_labels"):
            with_labels(["pos", label], several=several)
    assert len(with_labels(["pos", label], literal_labels=True).labels) == 2


def test_numeric_labels_are_in_numeric_order(with_labels):
    assert with_labels([10, 9, -1]).labels == ("-1", "9", "10")


@pytest.mark.parametrize(
    "labels", [["1.0", "0.0", "NA"], ["pos", "neg", "nan"], ["a", "b", "#N/A"], ["a", "b", "NULL"], [0, 1, "None"]]
)
def test_a_missing_value_is_refused_as_an_empty_label_is(with_labels, labels):
    with pytest.raises(UserError, match=rf"line 4: '{labels[-1]}' marks a missing label.*1 of 3.*--literal_labels"):
        with_labels(labels)
    assert labels[-1] in with_labels(labels, literal_labels=True).labels


@pytest.mark.parametrize(
    "labels",
    [["None", "mild", "severe"], ["+", "-"], [-1, 1], [-1, 0, 1], [-2, -1, 0, 1, 2], ["007", "7"]],
)
def test_ordinary_classes_that_resemble_marks(with_labels, labels):
    assert set(with_labels(labels).labels) == set(map(str, labels))


@pytest.mark.parametrize("labels", [[0, 1, 2, -1], [0.0, 1.0, 2.0, -1.0]])
def test_minus_one_beside_class_numbers_marks_unlabelled_rows(with_labels, labels):
    with pytest.raises(UserError, match=rf"line 5: '{labels[3]}' beside {labels[0]}, .* marks unlabelled rows"):
        with_labels(labels)
    assert len(with_labels(labels, literal_labels=True).labels) == 4


def test_a_test_file_of_minus_ones_is_for_predict(with_labels):
    with pytest.raises(UserError, match=r"'-1' beside 0, 1 marks unlabelled rows.*`predict`"):
        with_labels([-1, -1], classes=("0", "1"))


def test_a_model_s_own_classes_are_never_marks(with_labels, capsys):
    classes = ("-1", "0", "1", "2")
    assert with_labels(["NA", "EU"], classes=("EU", "NA")).targets == [1, 0]
    assert with_labels([2, -1], classes=classes).targets == [3, 0]
    assert with_labels(["1", "1.0"], classes=("1", "1.0")).targets == [0, 1]
    assert "warning" not in capsys.readouterr().err
    with pytest.raises(UserError, match="every label is -1"):
        with_labels([-1, -1], classes=classes)
    assert with_labels([-1, -1], classes=classes, literal_labels=True).targets == [0, 0]


def test_with_several_labels_na_is_an_empty_cell(with_labels, capsys):
    assert with_labels(["a|b", "NA", ""], several=True).targets.tolist() == [[1, 1], [0, 0], [0, 0]]
    assert "--literal_labels" in capsys.readouterr().err
    assert with_labels(["a|b", "NA"], several=True, literal_labels=True).labels == ("NA", "a", "b")
    assert with_labels(["NA", "1"], ("1.0", "NA"), several=True).targets.tolist() == [[0, 1], [1, 0]]


@pytest.mark.parametrize(
    ("classes", "labels"),
    [
        (("0.0", "1.0"), ["1", "0"]),
        (("0", "1"), ["1.0", "0.00"]),
        (("0", "1"), ["1.000000e+00", "0.000000e+00"]),
        (("False", "True"), ["true", "FALSE"]),
    ],
)
def test_a_label_matches_its_class_however_the_number_is_spelled(with_labels, classes, labels):
    data = with_labels(labels, classes)
    assert data.targets == [1, 0]
    assert [example.label for example in data.examples] == [classes[1], classes[0]]
    with pytest.raises(UserError, match=r"line 2: the label .* is not one of"):
        with_labels(labels, classes, literal_labels=True)


def test_two_spellings_in_a_training_file_are_one_class(with_labels, capsys):
    data = with_labels(["1.0", "1", "1", "0"])
    assert (data.labels, data.targets) == (("0", "1"), [1, 1, 1, 0])
    assert "1 and 1.0 are read as one class" in capsys.readouterr().err
    assert with_labels(["1.0", "1", "0"], literal_labels=True).labels == ("0", "1", "1.0")


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([0.2, 1.0, 3.4], "--regression"),
        (["0,5", "1", "2,5"], "--regression"),
        (["red|blue", "green"], "line 2: .*several labels"),
        (["red", "['red', 'blue']"], "line 3: .*several labels"),
        (["red", "blue", "red#blue"], "line 4: .*several labels"),
        ([1, 0, 1, 1, 0, 1, 4], "line 8: this last row looks like a total"),
        (range(5000, 5030), "do not look like classes"),
        ([f"TCK-{n:05}" for n in range(30)], "do not look like classes"),
        ([f"it came back broken on day {n}" for n in range(30)], "do not look like classes"),
    ],
)
def test_doubtful_classes_need_a_flag(with_labels, labels, message):
    with pytest.raises(UserError, match=f"{message}.*--literal_labels"):
        with_labels(labels)
    assert set(with_labels(labels, literal_labels=True).labels) == set(map(str, labels))


@pytest.mark.parametrize("rows", [77, 153])
@pytest.mark.parametrize("pattern", ["{}", "intent_{}", "card {} lost"])
def test_a_row_or_two_for_each_class_is_few_shot_data(with_labels, pattern, rows):
    assert len(with_labels([pattern.format(row % 77) for row in range(rows)]).labels) == 77


def test_classes_may_hold_punctuation(with_labels):
    labels = {"1,000-2,000", "Food, drink", "C#", "C"}
    assert set(with_labels(labels).labels) == labels
    assert with_labels(["C#", "red#blue"], several=True, literal_labels=True).labels == ("C#", "red#blue")
    assert with_labels(["green", "red#blue"], several=True).labels == ("blue", "green", "red")


def test_minus_one_is_an_ordinary_score(with_labels):
    assert with_labels([-1, 0, 1, "2,5"], classes=()).targets == [-1, 0, 1, 2.5]


@pytest.mark.parametrize(
    ("last_row", "classes"), [("Total,9", ()), (",2.5", ()), ("Sum:,3", None), (",see tab 2", None)]
)
def test_a_total_or_a_note_below_the_rows_is_refused(write, last_row, classes):
    with pytest.raises(UserError, match=r"line 5: .*total"):
        labelled.read_file(write("x.csv", f"text,label\na,1\nb,0\nc,2\n{last_row}\n"), FileSettings(), classes)


def test_a_file_with_no_text_at_all_is_refused(write):
    with pytest.raises(UserError, match="no row has any text in 'text'"):
        labelled.read_file(write("x.csv", "text,label\n,1\n,0\n"), FileSettings())


def test_an_empty_text_of_a_known_class_is_an_example(write):
    assert labelled.read_file(write("x.csv", "text,label\na,1\nb,0\n,1\n"), FileSettings()).targets == [1, 0, 1]
