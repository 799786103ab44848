"""Reading data for search, and mining negatives in it."""

import json

import pytest

from bert_zoo.errors import UserError
from bert_zoo.inputs.search import reading
from bert_zoo.search import negatives, reranking, retrieval
from bert_zoo.settings.commands import FileSettings
from tests.search import samples

JUDGED = {
    "what is a fig ?": {"a fig is a fruit": 1, "an owl is a bird": 0},
    "who hunts mice ?": {"an owl is a bird": 1},
}
POSITIVES = {query: {text: 1 for text, grade in grades.items() if grade} for query, grades in JUDGED.items()}
ROWS = [(query, text, grade) for query, grades in JUDGED.items() for text, grade in grades.items()]
FIG, MICE = JUDGED
FRUIT, BIRD = JUDGED[FIG]


def read(path, split="test", **flags):
    return reading.read(str(path), FileSettings(**flags), split)


def by_text(data):
    return {q.texts[0]: {data.passages[name]: grade for name, grade in q.grades.items()} for q in data.examples}


def lines(header, form):
    return header + "".join(form.format(*row, word=("no", "yes")[row[2]]) + "\n" for row in ROWS)


@pytest.mark.parametrize(
    ("name", "content", "flags", "expected"),
    [
        ("a.csv", lines("query,passage,label\n", "{0},{1},{2}"), {}, JUDGED),
        ("a.csv", lines("id;Relevant;Answer;Question\n", "7;{word}; {1} ;{0}"), {}, JUDGED),
        ("a.txt", lines("", "{0}\t{1}\t{2}"), {}, JUDGED),
        (
            "a.csv",
            lines("a,b,c\n", "{2},{1},{0}"),
            {"text_column": "c", "pair_column": "b", "label_column": "a"},
            JUDGED,
        ),
        ("a.csv", f"query,passage,negative\n{FIG},{FRUIT},{BIRD}\n{MICE},{BIRD},\n", {}, JUDGED),
        ("a.csv", f"anchor,positive,source\n{FIG},{FRUIT},web\n{MICE},{BIRD},book\n", {}, POSITIVES),
        ("a.tsv", f"{FIG}\t{FRUIT}\t{BIRD}\n{MICE}\t{BIRD}\t{BIRD}\n", {}, JUDGED),
        ("a.jsonl", [{"query": FIG, "pos": [FRUIT], "neg": [BIRD]}, {"query": MICE, "pos": BIRD}], {}, JUDGED),
        ("a.jsonl", [{"query": q, "passage": [*g], "label": [*g.values()]} for q, g in JUDGED.items()], {}, JUDGED),
        ("a.csv", lines("query,passage,label\nno answer,none,0\n", "{0},{1},{2}"), {}, JUDGED),
    ],
)
def test_tables_of_many_shapes_say_the_same(name, content, flags, expected, tmp_path):
    path = tmp_path / name
    path.write_text(content) if isinstance(content, str) else samples.write_jsonl(path, content)
    assert by_text(read(path, **flags)) == expected


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lines("query,passage,clicked\n", "{0},{1},{2}"), "column 2 may say how relevant"),
        (lines("query,passage,label\n", "{0},{1},high"), "line 2: the relevance 'high' is not a number"),
        (lines("query,passage,label\n", "{0},{1},0"), "no query has a relevant passage"),
        (lines("query,passage\n", "{0},"), "line 2: 'passage' is empty"),
        (lines("query,passage\n", "{0},{1},and more"), "line 2: 3 column"),
        (lines("query,passage\n", "{0},{1}") * 2, "line 5: the header comes again"),
        (lines("query,one,two\n", "{0},{1},{1}"), "cannot tell which column holds the passage"),
    ],
)
def test_a_doubtful_table_is_refused(content, cause, tmp_path):
    (tmp_path / "a.csv").write_text(content)
    with pytest.raises(UserError, match=cause):
        read(tmp_path / "a.csv")


def test_a_beir_folder_holds_only_its_judged_passages_in_memory(tmp_path, caplog):
    corpus = [{"_id": 1, "title": "a fig", "text": "is a fruit"}, {"_id": "b", "text": BIRD}, {"_id": "c", "text": "x"}]
    samples.write_jsonl(tmp_path / "corpus.jsonl", corpus)
    samples.write_jsonl(tmp_path / "queries.jsonl", [{"_id": f"q{n}", "text": q} for n, q in enumerate([*JUDGED, "z"])])
    (tmp_path / "qrels").mkdir()
    (tmp_path / "qrels/test.tsv").write_text("query-id\tcorpus-id\tscore\nq0\t1\t1\nq0\tb\t0\nq1\tb\t1\nq1\tgone\t1\n")
    data = read(tmp_path)
    assert by_text(data) == JUDGED
    assert list(data.passages) == ["1", "b"]
    assert list(data.others()) == [("c", "x")]
    assert "1 judgement(s) are left out" in caplog.text
    with pytest.raises(UserError, match=r"no qrels/train\.tsv"):
        read(tmp_path, "train")


def test_llamaindexs_json_and_a_corpus_of_ones_own(tmp_path, caplog):
    document = {"queries": {"1": FIG, "2": MICE}, "corpus": {"a": FRUIT, "b": BIRD, "c": "unjudged"}}
    (path := tmp_path / "a.json").write_text(
        json.dumps(document | {"relevant_docs": {"1": ["a"], "2": ["b"]}}, indent=1)
    )
    assert by_text(read(path)) == POSITIVES
    (tmp_path / "corpus.txt").write_text(f"more\n{FRUIT}\nmore\n")
    data = reading.with_corpus(read(path), str(tmp_path / "corpus.txt"), FileSettings())
    assert sorted(text for _, text in data.corpus()) == [FRUIT, BIRD, "more"]
    assert "lacks 1 of the 2 relevant passages" in caplog.text
    path.write_text(json.dumps(document))
    with pytest.raises(UserError, match="lacks `relevant_docs`"):
        read(path)


def test_the_real_files(real):
    filings, wikiqa = read(real / "data/search/filings/val_dataset.json"), read(real / "data/search/wikiqa/test.txt")
    assert (len(filings.examples), len(filings.passages), len(wikiqa.examples)) == (790, 395, 243)


def test_mining_takes_the_best_match_that_is_no_answer(words, tmp_path):
    pairs = [
        ("fig cat", "fig cat"),
        ("Fig  cat", "cat fig ."),
        ("owl", "the fig"),
        ("dog", "the the"),
        ("fox", "FIG CAT"),
    ]
    path = samples.write_jsonl(tmp_path / "a.jsonl", [{"query": query, "passage": text} for query, text in pairs])
    data = negatives.without_duplicates(read(path), words)
    mined = by_text(negatives.with_mined(data, words, retrieval.lacks_negatives, hard=1))
    assert mined["fig cat"] == {"fig cat": 1, "cat fig .": 1, "the fig": 0}
    everything = by_text(negatives.with_mined(data, words, reranking.lacks_negatives, hard=7, easy=7))
    assert everything["fox"] == {"fig cat": 1, "cat fig .": 0, "the fig": 0, "the the": 0}
