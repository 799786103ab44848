"""Where two readings of a table are possible, the reader asks."""

import pytest

from bert_zoo import UserError
from bert_zoo.inputs import labelled
from bert_zoo.settings.commands import FileSettings
from tests.inputs.samples import as_csv

TEXTS = [f"this is review number {number} of the set" for number in range(12)]
COLUMNS = {
    "sentences": TEXTS,
    "chinese": [f"这是第{number}条很长的评论内容" for number in range(12)],
    "titles": [f"Film {number % 4}" for number in range(12)],
    "links": [f"https://example.org/a/rather/long/path/to/review/{number}" for number in range(12)],
    "two": ["0", "1"] * 6,
    "two_spelled": ["bad", "good"] * 6,
    "three": ["books", "dvd", "music"] * 4,
    "numbers": [f"0.{number}1" for number in range(12)],
    "empty": [""] * 12,
}


def table(**contents):
    """A CSV file with these column names, each holding one of `COLUMNS`."""
    return as_csv([contents, *zip(*(COLUMNS[content] for content in contents.values()), strict=True)])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (table(review_text="sentences", label="two", title="titles"), "'title' and 'review_text'.*--text_column"),
        (table(title="titles", description="sentences", label="two"), "'title' and 'description'"),
        (table(标题="titles", 正文="chinese", label="two"), "'标题' and '正文'"),
        (table(title="titles", content="sentences", label="two"), "--text_column"),
        (table(text="sentences", sentiment="two", category="three"), "'category' and 'sentiment'.*--label_column"),
        (table(text="sentences", topic="three", starRating="two"), "'topic' and 'starrating'"),
        (table(text="sentences", label="two", gold_label="three"), "'label' and 'gold_label'"),
        (
            table(text1="sentences", text2="titles", premise="chinese", hypothesis="titles", label="two"),
            "several pairs",
        ),
    ],
    ids=lambda value: value.partition("\n")[0],
)
def test_rival_columns_are_asked_about(read, content, message):
    with pytest.raises(UserError, match=message):
        read("x.csv", content)


@pytest.mark.parametrize(
    "content",
    [
        table(text="sentences", title="titles", label="two", category="three"),
        table(review="sentences", product="titles", url="links", label="two"),
        table(text="sentences", category="two", category_name="two_spelled"),
        table(text="sentences", sentiment="two", sentiment_confidence="numbers"),
        table(text="sentences", category="two", topic="empty"),
    ],
    ids=lambda value: value.partition("\n")[0],
)
def test_other_columns_raise_no_question(read, content):
    assert read("x.csv", content) == list(zip(TEXTS, COLUMNS["two"], strict=True))


def test_a_flag_or_a_model_s_own_columns_settle_it(read):
    content = table(review_text="sentences", title="titles", sentiment="two", category="three")
    assert read("x.csv", content, text_column="review_text", label_column="sentiment")[0] == (TEXTS[0], "0")
    assert read("x.csv", content, True, 1, ("title", "category"))[0] == ("Film 0", "books")
    assert read("x.csv", content, False, 1, ("review_text", "stars"))[0] == (TEXTS[0],)


def test_rival_labels_do_not_matter_to_prediction(read):
    assert read("x.csv", table(text="sentences", sentiment="two", category="three"), False, 1)[0] == (TEXTS[0],)


def test_a_list_of_words_is_a_rival_text(read):
    with pytest.raises(UserError, match="--text_column"):
        read("x.jsonl", '{"abstract": "one two", "keywords": ["a", "b"], "label": 1}\n')


def test_a_numbered_header_leaves_numbers_their_meaning(read):
    content = as_csv([("", 0, 1), *zip(range(12), TEXTS, COLUMNS["two"], strict=True)])
    assert read("x.csv", content, text_column="1", label_column="2")[0] == (TEXTS[0], "0")
    assert len(read("x.csv", content, header=False)) == 13


@pytest.mark.parametrize(
    ("name", "texts"), [("feedback", TEXTS), ("Customer notes", TEXTS), ("反馈", COLUMNS["chinese"])]
)
def test_one_column_under_an_unknown_name(read, name, texts):
    content = "\n".join([name, *texts])
    with pytest.raises(UserError, match=f"line 1: cannot tell whether '{name}' is a header.*--header or --noheader"):
        read("x.csv", content, False, 1)
    rows = [(text,) for text in texts]
    assert read("x.csv", content, False, 1, header=True) == read("x.csv", content, False, 1, (name, "label")) == rows
    assert read("x.csv", content, False, 1, header=False) == read("x.txt", content, False, 1) == [(name,), *rows]


def test_one_column_with_no_doubt_about_its_header(read):
    assert read("x.csv", "\n".join(["0", *TEXTS]), False, 1) == [(text,) for text in TEXTS]
    assert read("x.csv", "\n".join(TEXTS), False, 1) == [(text,) for text in TEXTS]
    assert read("x.csv", "great\nawful\nso so\n", False, 1) == [("great",), ("awful",), ("so so",)]


@pytest.mark.parametrize("mark", [" | ", "; "])
@pytest.mark.parametrize("header", ["", "headline\n"])
def test_punctuation_is_not_taken_for_a_delimiter(read, mark, header):
    lines = [text + mark + source for text, source in zip(TEXTS, COLUMNS["three"], strict=True)]
    content = header + "\n".join(lines)
    with pytest.raises(UserError, match="--delimiter=none for whole lines"):
        read("x.csv", content, False, 1)
    assert read("x.csv", content, False, 1, delimiter="none") == [(line,) for line in lines]


def test_a_delimiter_with_no_space_or_with_a_header_is_in_no_doubt(read):
    rows = list(zip(TEXTS, COLUMNS["three"], strict=True))
    assert read("x.csv", as_csv(rows, delimiter="|"), False, 1) == [(text,) for text in TEXTS]
    spaced = as_csv([("text", "label"), *rows], delimiter=";").replace(";", "; ")
    assert read("x.csv", spaced, False, 1) == [(text,) for text in TEXTS]


def test_the_log_names_the_columns(write, capsys):
    labelled.read_file(write("x.csv", table(review="sentences", intent="three")), FileSettings())
    assert "12 rows; text in 'review', label in 'intent'" in capsys.readouterr().err
