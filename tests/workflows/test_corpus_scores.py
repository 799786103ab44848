"""`evaluate` of a masked-LM model on a corpus."""

import json
import math

import pytest

import bert_zoo
from tests import helpers


def test_a_data_folder_gets_the_scores_that_pretrain_logged(pretrained, sample):
    scores, logged = bert_zoo.evaluate(model=pretrained, input=sample / "records"), helpers.metrics(pretrained)[-1]
    for name in ("masked_lm_loss", "masked_lm_accuracy"):
        assert scores[name] == pytest.approx(logged[f"eval_{name}"], abs=1e-5)
    assert scores["perplexity"] == pytest.approx(math.exp(scores["masked_lm_loss"]))


def test_a_corpus_gets_the_same_scores_in_any_format_and_batch(pretrained, sample, cli, tmp_path):
    scores = json.loads(cli("evaluate", model=pretrained, input=sample / "corpus.txt").out)
    assert scores["examples"] > 32  # so there are several batches
    table = tmp_path / "corpus.jsonl"
    documents = (sample / "corpus.txt").read_text().split("\n\n")
    table.write_text("".join(json.dumps({"text": document}) + "\n" for document in documents))
    assert bert_zoo.load(pretrained).evaluate(table, masked_lm=True, batch_size=5) == pytest.approx(scores)
    cli("evaluate", model=pretrained, input=table).refused("no trained task head", "--masked_lm")


def test_mistakes_are_refused(pretrained, classifier, sample, cli, tmp_path):
    corpus = sample / "corpus.txt"
    cli("evaluate", "--masked_lm", model=classifier, input=corpus).refused("no masked-LM head")
    cli("evaluate", model=pretrained, input=corpus, threshold=0).refused("--threshold does not go with --masked_lm")
    cli("evaluate", model=pretrained, input=sample / "records", max_length=8).refused("was made at length 16")
    (tmp_path / "empty.txt").write_text("\n \n")
    cli("evaluate", model=pretrained, input=tmp_path / "empty.txt").refused("empty.txt: the corpus is empty")
