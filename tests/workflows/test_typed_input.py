"""`--text`, and `--input=-`."""

import gzip
import io

import pytest

import bert_zoo
from tests import helpers


@pytest.fixture
def pipe(monkeypatch, tmp_path):
    """Sets standard input. No copy of it may be left afterwards."""
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    yield lambda data: monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(data)))
    assert not list(tmp_path.glob("bert_zoo_*"))


@pytest.mark.parametrize("text", ["null", "", "=fig,\n{cat}"])
def test_any_text_is_one_row(classifier, cli, text):
    assert helpers.json_lines(cli("predict", model=classifier, text=text).out) == bert_zoo.load(classifier).predict(
        [text]
    )


def test_each_command_takes_a_text_and_a_pipe(pretrained, cli, pipe):
    for command, text in {"embed": "the 猫", "fill_mask": "the {mask} ."}.items():
        expected = getattr(bert_zoo, command)(model=pretrained, input=[{"text": text}])
        assert getattr(bert_zoo, command)(model=pretrained, text=text) == expected
        pipe(text.encode())
        assert helpers.json_lines(cli(command, model=pretrained, input="-").out) == expected
    cli("fill_mask", model=pretrained, text="fig").refused("--text: the text has no {mask}")
    pipe(b"the {mask}\nfig\n")
    cli("fill_mask", model=pretrained, input="-").refused("error: standard input, line 2: the text has no {mask}")


def test_a_pair_is_typed_with_two_flags(words, cli, tmp_path):
    model = helpers.random_model(tmp_path, words, "regression", num_hidden_layers=1)
    header, row = cli("predict", model=model, text="fig", text_pair="owl", format="csv").out.splitlines()
    (answer,) = bert_zoo.load(model).predict(["fig"], ["owl"])
    assert (header, row) == ("text,text_pair,predicted_score", f"fig,owl,{answer['score']}")
    cli("predict", model=model, text="fig").refused("--text_pair")


@pytest.mark.parametrize(
    ("data", "flags", "texts"),
    [
        (b"question, or not\nfig, plum\n", {}, ["question, or not", "fig, plum"]),
        (b'\xef\xbb\xbfid,Text\r\n1,"fig, plum"\r\n2,owl\r\n', {}, ["fig, plum", "owl"]),
        (b"Reviews,\n\nid, text\n1,fig\n2,owl\n", {}, ["fig", "owl"]),
        (b"n,words\n1,fig\n", {"text_column": "words"}, ["fig"]),
        (gzip.compress(b'{"text": "fig"}\n{"text": "owl"}\n'), {}, ["fig", "owl"]),
    ],
    ids=["lines", "csv", "titled_csv", "named_column", "gzipped_json"],
)
def test_a_pipe_is_read_as_a_file_is(classifier, cli, pipe, tmp_path, data, flags, texts):
    pipe(data)
    result = cli("predict", model=classifier, input="-", **flags)
    confidences = [answer["confidence"] for answer in bert_zoo.load(classifier).predict(texts)]
    assert [answer["confidence"] for answer in helpers.json_lines(result.out)] == confidences
    assert f"standard input: {len(texts)} rows" in result.err and str(tmp_path) not in result.err


def test_evaluate_reads_a_pipe_that_has_only_text(classifier, sample, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO((sample / "dev.csv").read_text()))
    assert bert_zoo.evaluate(model=classifier, input="-")["examples"] == 22


def test_mistakes_are_refused_before_the_model_is_opened(cli, pipe, tmp_path):
    cli("embed", model=tmp_path).refused("Give either --input or --text.")
    cli("predict", model=tmp_path, text="fig", input="-").refused("--input does not go with --text")
    cli("predict", model=tmp_path, text="fig", text_column="a").refused("--text_column does not go with --text")
    cli("predict", model=tmp_path, text_pair="fig", input="-").refused("--text_pair goes with --text")
    pipe(b"")
    cli("embed", model=tmp_path, input="-").refused("error: standard input: the file is empty")
    with pytest.raises(bert_zoo.UserError, match="`text`: expected one string"):
        bert_zoo.predict(model=tmp_path, text=["fig", "owl"])
