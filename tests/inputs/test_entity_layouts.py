"""Entities as corpora and labelling tools write them."""

import io
import json

import pandas
import pytest
from pyarrow import parquet

from bert_zoo import UserError
from bert_zoo.inputs import label_parsing, tagged
from bert_zoo.settings.commands import FileSettings
from tests.inputs.samples import as_csv, json_lines, label_studio_task, with_class_names

WORDS = [["Mia", "Roth", "saw", "Bern", ",", "1999", "."], ["#", "nobody", "came", "."]]
TAGS = [["B-PER", "I-PER", "O", "B-LOC", "O", "O", "O"], ["O"] * 4]
TEXTS = [" ".join(words) for words in WORDS]
SPANS = [[(0, 8, "PER"), (13, 17, "LOC")], []]
EXPECTED = list(zip(TEXTS, SPANS, strict=True))
# The sentence's number, the word's number, the word and its tag.
CELLS = [(s + 1, n + 1, word, TAGS[s][n]) for s, words in enumerate(WORDS) for n, word in enumerate(words)]


def lines(pattern, above="", tag=str):
    """A line for each word, with `above` before each sentence."""
    blocks = [[pattern.format(n=n, word=w, tag=tag(t)) for s, n, w, t in CELLS if s == number] for number in (1, 2)]
    return "\n".join(above + "\n".join(block) + "\n" for block in blocks)


def saved(write_to):
    write_to(file := io.BytesIO())
    return file.getvalue()


def studio(start, end, label):
    return {"from_name": "ner", "type": "labels", "value": {"start": start, "end": end, "labels": [label]}}


def spans_of(spans):
    return [{"start": start, "end": end, "label": label} for start, end, label in spans]


NAMES = ["O", "B-LOC", "B-PER", "I-PER"]
NUMBERED = with_class_names(
    {"tokens": WORDS, "ner_tags": [[*map(NAMES.index, row)] for row in TAGS]}, "ner_tags", NAMES
)
BY_WORD = pandas.DataFrame(CELLS, columns=["sentence_id", "position", "words", "labels"])
WITH_WORDS = {
    "numbered.txt": lines("{n} {word} {tag}"),
    "universal.iob2": lines("{n}\t{word}\t{tag}\t-\t-", "# text = I saw O\n"),
    "nested.tsv": lines("{n}\t{word}\t{tag}\tO", "#\thttp://example.org\t[2020]\n"),
    "chunks.conll": lines("{word} NN B-NP {tag}", "-DOCSTART- -X- -X- O\n\n"),
    "wikiann.conll": lines("de:{word}\t{tag}"),
    "bare.conll": lines("{word}\t{tag}", tag=lambda tag: tag.split("-")[-1]),
    "suffix.conll": lines("{word}\t{tag}", tag=lambda tag: "-".join(reversed(tag.split("-")))),
    "underscore.conll": lines("{word}\t{tag}", tag=lambda tag: tag.replace("-", "_")),
    "misc.conllu": lines("{n}\t{word}\t_\tX\t_\t_\t0\tdep\t_\tLang=en|NER={tag}", "1-2\tx" + "\t_" * 8 + "\n"),
    "header.tsv": "Token\tTag\n" + lines("{word}\t{tag}"),
    "header.txt": "word tag\n" + lines("{word} {tag}"),
    "blank_rows.csv": "word,tag\n" + lines('"{word}",{tag}'),
    "first_only.csv": as_csv([("Sentence #", "Word", "POS", "Tag")])
    + as_csv((f"Sentence: {s}" if n == 1 else "", word, "X", tag) for s, n, word, tag in CELLS),
    "by_word.csv": BY_WORD.to_csv(sep=";"),
    "stray_blank.csv": BY_WORD.assign(note="a\tb").to_csv(index=False).replace("\n1,2", "\n,,,,\n1,2"),
    "by_word.xlsx": saved(lambda file: BY_WORD.to_excel(file, engine="openpyxl")),
    "by_word.jsonl": BY_WORD.to_json(orient="records", lines=True),
    "lists.csv": as_csv([("tokens", "tags"), *zip(WORDS, TAGS, strict=True)]),
    "arrays.tsv": NUMBERED.select(["tokens"]).to_pandas().assign(tags=TAGS).to_csv(sep="\t"),
    "hub.parquet": saved(lambda file: parquet.write_table(NUMBERED, file)),
}
OTHERS = {
    "sentence_numbers.csv": as_csv((s, word, tag) for s, _, word, tag in CELLS),
    "word_numbers.csv": as_csv(row[1:] for row in CELLS),
    "spacy.json": json.dumps([[text, {"entities": spans}] for text, spans in EXPECTED]),
    "spacy.jsonl": json_lines([text, {"entities": spans}] for text, spans in EXPECTED),
    "doc.jsonl": json_lines({"text": text, "ents": spans_of(spans), "tokens": [{}]} for text, spans in EXPECTED),
    "untidy.jsonl": json_lines(
        {"text": text, "label": [[float(start), end, f" {name}"] for start, end, name in spans]}
        for text, spans in EXPECTED
    ),
    "spans.csv": as_csv([("Text", "Entities"), *EXPECTED]),
    "studio.json": json.dumps([label_studio_task(text, [studio(*span) for span in spans]) for text, spans in EXPECTED]),
    "studio.csv": as_csv([("annotation_id", "annotator", "label", "text")])
    + as_csv((1, 1, json.dumps([studio(*s)["value"] for s in spans]) if spans else "", t) for t, spans in EXPECTED),
    "prodigy.jsonl": json_lines(
        [
            {"text": TEXTS[0], "spans": spans_of(SPANS[0]), "answer": "accept"},
            {"text": "a cat", "spans": spans_of([(2, 5, "PER")]), "answer": "reject"},
            {"text": TEXTS[1], "answer": "accept"},
        ]
    ),
}


@pytest.fixture
def entities(write):
    def entities(name, content, **flags):
        found = tagged.read(write(name, content), FileSettings(**flags))
        return [(example.texts[0], list(example.entities)) for example in found.examples]

    return entities


@pytest.mark.parametrize("name", WITH_WORDS | OTHERS)
def test_every_layout_gives_the_same_entities_and_logs_one_row(entities, capsys, name):
    assert entities(name, (WITH_WORDS | OTHERS)[name]) == EXPECTED
    assert f"is read as '{TEXTS[0]}', with 'Mia Roth' as PER, 'Bern' as LOC." in capsys.readouterr().err


@pytest.mark.parametrize("name", [*WITH_WORDS, "lone.txt"])
def test_split_words_are_answered(write, name):
    path = write(name, WITH_WORDS.get(name, lines("{word}")))
    assert tagged.holds_words(path, FileSettings())
    assert [record["text"] for _, record in tagged.unlabelled(path, FileSettings())] == TEXTS


def test_split_words_keep_their_id(write):
    ((example, record),) = tagged.unlabelled(write("x.jsonl", '{"id": 7, "tokens": ["a", 1]}'), FileSettings())
    assert (example.texts, record) == (("a 1",), {"id": 7, "text": "a 1"})


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("x.txt", "Mia\nTom\nAda\n\nBern\nOslo\nRome\n"),
        ("x.tsv", "0\tit rained\n1\tall day\n1\tand night\n\n1\twe left\n2\tat six\n0\tor so\n"),
        ("x.csv", "word\nBern\nOslo\n"),
        ("x.jsonl", '{"text": "a b", "tokens": ["a", "b"]}'),
    ],
)
def test_texts_are_not_taken_for_split_words(write, name, content):
    assert not tagged.holds_words(write(name, content), FileSettings())


@pytest.mark.parametrize(
    ("content", "text", "span", "as_stored"),
    [
        ("去0 O\n北0 B-LOC\n京1 I-LOC\n70 O\n", "去北京7", (1, 3), "去0 北0 京1 70"),
        ("서\tB-LOC\n울\tI-LOC\n \tO\n가\tO\n", "서울 가", (0, 2), "서 울   가"),
        ("1\tBern" + "\t_" * 7 + "\tne=S-LOC|SpaceAfter=No\n2\t!" + "\t_" * 8, "Bern!", (0, 4), "Bern !"),
    ],
)
def test_words_are_joined_as_they_were_written(entities, content, text, span, as_stored):
    assert entities("x.txt", content) == [(text, [(*span, "LOC")])]
    assert entities("x.txt", content, literal_labels=True)[0][0] == as_stored


def test_tags_with_no_type(entities):
    assert entities("x.tsv", "a\tO\nflu\tB\nshot\tI\nflu\tB\n")[0][1] == [(2, 10, "ENTITY"), (11, 14, "ENTITY")]


def test_flags_name_the_columns(entities):
    content = "Bern bern B-LOC B-CITY\nis be O O\n"
    assert entities("x.txt", content) == [("Bern is", [(0, 4, "CITY")])]
    assert entities("x.txt", content, text_column="1", label_column="2") == [("bern be", [(0, 4, "LOC")])]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-32-le"])
def test_offsets_may_count_an_emoji_as_one_or_as_two(entities, encoding):
    """Python's codecs count the units."""
    unit = len("a".encode(encoding))
    texts = ["🚀 Mia is here", "so 🚀🚀🚀 good, Mia", "Mia 🚀"]
    starts = [len(text[: text.index("Mia")].encode(encoding)) // unit for text in texts]
    rows = [{"text": text, "label": [[start, start + 3, "PER"]]} for text, start in zip(texts, starts, strict=True)]
    assert [text[start:end] for text, ((start, end, _),) in entities("x.jsonl", json_lines(rows))] == ["Mia"] * 3


def test_offsets_that_fit_both_ways_need_a_flag(entities):
    content = json_lines([{"text": "🚀我去北京了啊", "label": [[4, 6, "LOC"]]}])
    with pytest.raises(UserError, match=r"line 1: .*--offsets=characters .*'京了', or --offsets=utf16 .*'北京'"):
        entities("x.jsonl", content)
    assert entities("x.jsonl", content, offsets="utf16")[0][1] == [(3, 5, "LOC")]
    assert entities("x.jsonl", content, offsets="characters")[0][1] == [(4, 6, "LOC")]
    with_mention = {"text": "🚀我去北京了啊", "spans": [{"start": 4, "end": 6, "label": "LOC", "text": "北京"}]}
    assert entities("x.jsonl", json_lines([with_mention]))[0][1] == [(3, 5, "LOC")]


def test_half_an_emoji_is_replaced(entities):
    assert entities("x.jsonl", '{"text": "\\udc00 Mia", "label": [[2, 5, "PER"]]}')[0][0] == "\ufffd Mia"
    assert entities("x.jsonl", '{"tokens": ["\\udc00", "Mia"], "tags": ["O", "B-PER"]}')[0][0] == "\ufffd Mia"


def test_types_are_checked_as_classes_are(entities, monkeypatch):
    content = "a B-loc\nb B-LOC\nc B-PER\n"
    with pytest.raises(UserError, match=r"'LOC' and 'loc' look alike.*--literal_labels"):
        entities("x.txt", content)
    assert len(entities("x.txt", content, literal_labels=True)[0][1]) == 3
    monkeypatch.setattr(label_parsing, "MAX_CLASSES", 2)
    with pytest.raises(UserError, match="there may be 2"):
        entities("x.txt", content)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("x.txt", "We PRON\nleft VERB\n", "line 1: 'PRON' is not a tag"),
        ("x.txt", "We O\nleft _\nBern LOC\n", "line 2: '_' is not a tag"),
        ("x.csv", "word,tag\nMia,B-PER\nleft,\n", "line 3: '' is not a tag"),
        ("x.csv", "word,tag\nMia,B-PER\n,,O\n", "line 3: 3 column"),
        ("x.csv", "text,label\nit rained,sad\nwe won,glad\n", "line 2: expected lists of 'tokens'"),
        ("x.jsonl", '{"text": "a", "label": [[0, 1, "X"]]}\n{"text": "b"}', "line 2: expected lists"),
        ("x.json", '[{"data": {"text": "a"}, "annotations": [{"result": [7]}]}]', "not a task as Label Studio"),
        ("x.csv", 'word,tag\nMia,"B-PER\nleft"\n', "line 2: .*holds a line break"),
        ("x.jsonl", '{"text": "Dr Mia", "spans": [{"start": 0, "end": 3, "label": "X", "text": "Mia"}]}', "is 'Dr '"),
        ("x.spacy", "x", "DocBin"),
    ],
)
def test_what_is_no_tagged_text_is_refused(entities, name, content, message):
    with pytest.raises(UserError, match=message):
        entities(name, content)
