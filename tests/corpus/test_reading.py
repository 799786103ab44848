import bz2
import csv
import json

import hypothesis
import pytest
from hypothesis import strategies

from bert_zoo.corpus import reading, sentences
from bert_zoo.errors import UserError

# Each document as its paragraphs, and each paragraph as its sentences.
ARTICLES = [
    [["Dr. Lee paid $3.50 in the U.S. last May.", "Was it enough?"], ["It was.", "J. R. Smith said so."]],
    [["今天天气很好。", "他说：“我们走吧。”", "大家都笑了！"], ["真的吗？", "是的。"]],
]
EXPECTED = [[sentence for paragraph in article for sentence in paragraph] for article in ARTICLES]
PARAGRAPHS = [
    [separator.join(paragraph) for paragraph in article] for separator, article in zip((" ", ""), ARTICLES, strict=True)
]
TEXTS = ["\n\n".join(paragraphs) for paragraphs in PARAGRAPHS]
TAGGED = "".join(
    f'<doc id="{n}" url="https://example.org/?curid={n}" title="R&amp;D {n}">\nR&D {n}\n\n{text}\n\n</doc>\n'
    for n, text in enumerate(TEXTS)
)
JSON_LINES = "".join(
    json.dumps({"id": str(n), "url": f"https://example.org/{n}", "title": f"Title {n}", "text": text}) + "\n"
    for n, text in enumerate(TEXTS)
)


def read(source, limit=10_000, split_sentences=None, **options):
    corpus = reading.open_files(reading.corpus_files(str(source)), reading.Options(**options))
    return list(reading.documents(corpus, split_sentences, limit))


def write(path, text):
    path.write_text(text)
    return path


def test_paragraphs_are_split_in_english_and_chinese(tmp_path):
    corpus = write(tmp_path / "corpus.txt", "\n\n".join("\n".join(paragraphs) for paragraphs in PARAGRAPHS))
    assert read(corpus) == EXPECTED
    assert read(corpus, split_sentences=False) == PARAGRAPHS


@pytest.mark.parametrize("text", [TAGGED, JSON_LINES], ids=["tags", "json"])
def test_wikiextractors_folders_are_read_compressed_or_not(tmp_path, text):
    for folder in ("AA", "AB"):
        (tmp_path / folder).mkdir()
    write(tmp_path / "AA" / "wiki_00", text)
    (tmp_path / "AB" / "wiki_00.bz2").write_bytes(bz2.compress(text.encode()))
    assert read(tmp_path) == EXPECTED * 2
    words = "".join(reading.texts(reading.corpus_files(str(tmp_path)), reading.Options()))
    assert words.count("Dr. Lee") == 2
    assert "example.org" not in words


def test_each_row_of_a_table_is_a_document(tmp_path):
    import pyarrow.parquet

    columns = {"summary": ["One here.", "Another there."], "story": TEXTS}
    pyarrow.parquet.write_table(pyarrow.table(columns), tmp_path / "rows.parquet")
    with (tmp_path / "rows.csv").open("w", newline="") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
    for name in ("rows.parquet", "rows.csv"):
        assert read(tmp_path / name, text_column="story") == EXPECTED
        assert read(tmp_path / name, text_column="summary") == [["One here."], ["Another there."]]


def test_lines_that_are_mostly_single_sentences_stay_as_they_are(tmp_path):
    lines = ["A list, with commas,\tand a tab."] * 20 + ["It has two. That is rare."]
    corpus = write(tmp_path / "corpus.txt", "\n".join(lines))
    assert read(corpus) == [lines]
    assert read(corpus, split_sentences=True) == [[*lines[:-1], "It has two.", "That is rare."]]


def test_each_file_is_judged_by_itself(tmp_path):
    write(tmp_path / "a.txt", "Only one here.\n" * 200)
    write(tmp_path / "b.txt", "It has two. That is usual.\n")
    assert read(tmp_path)[1] == ["It has two.", "That is usual."]


def test_a_long_document_is_cut_between_lines(tmp_path):
    assert read(write(tmp_path / "corpus.txt", "one\ntwo\nthree\n"), limit=6) == [["one", "two"], ["three"]]


def test_a_text_column_is_refused_for_plain_text(tmp_path):
    corpus = write(tmp_path / "corpus.txt", "Only text.\n")
    with pytest.raises(UserError, match="no effect"):
        list(reading.texts([corpus], reading.Options(text_column="body")))


def test_a_line_far_longer_than_the_window_keeps_its_sentences():
    expected = [f"Sentence number {n} is here." for n in range(500)]
    expected[250] = "Long " + "word " * 1000 + "end."
    assert sentences.split(" ".join(expected)) == expected


@hypothesis.given(strategies.text('aA .!?"“”。(…\t\u2028\u00a0\u3000\r\x00😀', max_size=30))
@hypothesis.example("A\u2028.ß. B")  # crashes the library as it is
def test_splitting_loses_nothing_but_spaces(paragraph):
    assert "".join("".join(sentences.split(paragraph)).split()) == "".join(paragraph.split())
