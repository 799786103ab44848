"""Files of entities, in each layout that users have them in, and the scores of entities."""

import json
import random

import pytest
import seqeval.metrics

from bert_zoo import kinds
from bert_zoo.errors import UserError
from bert_zoo.formatting import tags
from bert_zoo.inputs import tagged, tasks
from bert_zoo.metrics import entities
from bert_zoo.settings.commands import FileSettings

TEXT = "Ana Ruiz saw Rome Oslo 😀"
ENTITIES = ((0, 8, "PER"), (13, 17, "LOC"), (18, 22, "LOC"))
BIO = ["B-PER", "I-PER", "O", "B-LOC", "B-LOC", "O"]


def conll(word_tags, between="\t", newline="\n"):
    return "".join(f"{word}{between}{tag}{newline}" for word, tag in zip(TEXT.split(), word_tags, strict=True))


@pytest.fixture
def read(tmp_path):
    def read_text(content, name="rows.txt", labels=None, **flags):
        (tmp_path / name).write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
        return tagged.read(str(tmp_path / name), FileSettings(**flags), labels)

    return read_text


@pytest.mark.parametrize(
    "content",
    [
        conll(BIO),
        "\ufeff" + conll(BIO, "  ", " \r\n") + "\t\r\n\r\n",
        "-DOCSTART- -X- -X- O\n\n# id = 1\n" + conll(["I-PER", "I-PER", "O", "I-LOC", "B-LOC", "O"], " NNP I-NP "),
        conll(["B-PER", "E-PER", "O", "S-LOC", "S-LOC", "O"]),
        {"id": 1, "tokens": TEXT.split(), "ner_tags": BIO},
        {"text": TEXT, "tokens": TEXT.split(), "tags": BIO},
        {"text": TEXT, "label": [[18, 22, "LOC"], [0, 9, "PER"], [13, 17, "LOC"]], "Comments": []},
        {"text": TEXT, "entities": [{"start_offset": a, "end_offset": b, "label": name} for a, b, name in ENTITIES]},
        {
            "text": TEXT,
            "tokens": [{"text": "Ana"}],
            "spans": [{"start": a, "end": b, "label": c} for a, b, c in ENTITIES],
        },
        {"text": TEXT, "label": {"PER": {"Ana Ruiz": [[0, 7]]}, "LOC": {"Rome": [[13, 16]], "Oslo": [[18, 21]]}}},
    ],
)
def test_every_layout_gives_the_same_entities(read, content):
    found = read(content)
    assert [(example.texts, example.entities) for example in found.examples] == [((TEXT,), ENTITIES)]
    assert found.labels == ("O", "B-LOC", "I-LOC", "B-PER", "I-PER")


def test_chinese_by_the_character_gets_no_spaces(read):
    (example,) = read("去 O\n北 B-LOC\n京 E-LOC\n4 O\n2 O\n").examples
    assert (example.texts, example.entities) == (("去北京42",), ((1, 3, "LOC"),))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a O\nb B-X\n\nc\n", "line 4: expected 2 columns, but found 1"),
        ("a O\nNew York B-X\n", "line 2: expected 2 columns, but found 3"),
        ("a B-X\nb PER\n", "line 2: 'PER' is not a tag"),
        ("a O\nb B-Y\n", "line 2: the model knows no entity of the type 'Y'"),
        ("\n\n", "no tagged text"),
        ({"tokens": ["a", "b"], "tags": ["O"]}, "line 1: it has 2 tokens, but 1 tags"),
        ({"tokens": ["a"], "tags": [3]}, "line 1: '3' is not a tag. Write the tags' names"),
        ({"text": "abc def", "label": [[0, 5, "X"], [4, 7, "X"]]}, "line 1: the span from 4 to 7 overlaps"),
        ({"text": "abc", "label": [[1, 4, "X"]]}, "line 1: the span from 1 to 4 lies outside"),
        ({"text": "abc", "label": [[-1, 2, "X"]]}, "line 1: the span from -1 to 2 lies outside"),
        ({"text": "a c", "label": [[1, 2, "X"]]}, "line 1: the span from 1 to 2 holds no text"),
        ({"text": "abc", "label": ["X"]}, "line 1: each entity must be"),
        ({"text": "abc", "label": "X"}, "line 1: expected lists of 'tokens' and 'tags'"),
    ],
)
def test_malformed_input_is_refused_by_line(read, content, message):
    with pytest.raises(UserError, match=message):
        read(content, labels=tags.bio(["X"]))


@pytest.mark.parametrize("prefixes", ["BI", "BIES"])
def test_the_scores_are_seqevals(prefixes):
    chance = random.Random(0)
    names = ["O", "O", *(f"{prefix}-{label}" for prefix in prefixes for label in ("LOC", "creative-work"))]
    right = [chance.choices(names, k=chance.randrange(1, 12)) for _ in range(300)]
    given = [[tag if chance.random() < 0.8 else chance.choice(names) for tag in sentence] for sentence in right]
    theirs = seqeval.metrics.classification_report(right, given, output_dict=True)
    found = [[tags.entities_of(sentence) for sentence in side] for side in (given, right)]
    ours = entities.by_type(*found) | {"micro avg": entities.scores(*found)}
    assert len(ours) == 3
    for name, scores in ours.items():
        expected = [theirs[name][key] for key in ("f1-score", "precision", "recall")]
        assert [scores[key] for key in ("f1", "precision", "recall")] == pytest.approx(expected)


def test_cluener_loses_only_its_nested_entities(real):
    task = tasks.load("clue/cluener")
    train, dev = (kinds.of_task(task).read_task(task, real / "data/clue/cluener", split) for split in ("train", "dev"))
    assert (len(train.examples), len(train.labels)) == (10_728, 21)
    assert sum(len(example.entities) for example in dev.examples) == 3068
