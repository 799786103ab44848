import pytest

import bert_zoo
from tests import helpers
from tests.parity import tiny_checkpoints

TEXTS = ["the {mask} is a fig.", "{mask} and the {mask}, it is", "it is the {mask}"]


@pytest.mark.parametrize("family", ["bert", helpers.slow("roberta")])
def test_it_gives_the_candidates_of_the_transformers_pipeline(transformers, tmp_path, family):
    folder = tiny_checkpoints.save(tmp_path, family, num_hidden_layers=1)
    peer = transformers.pipeline("fill-mask", str(folder), top_k=3)
    answers = bert_zoo.fill_mask(model=folder, input=[{"text": text} for text in TEXTS], top_k=3, batch_size=2)
    assert bert_zoo.load(folder).fill_mask(TEXTS, top_k=3, batch_size=2) == answers
    for text, answer in zip(TEXTS, answers, strict=True):
        # This tokenizer, unlike RoBERTa's own, would not take the space before a mask into it.
        expected = peer(text.replace(" {mask}", "{mask}").replace("{mask}", peer.tokenizer.mask_token))
        expected = expected if text.count("{mask}") > 1 else [expected]
        for ours, theirs in zip(answer["candidates"], expected, strict=True):
            assert [each["token"] for each in ours] == [each["token_str"].strip().lstrip("#") for each in theirs]
            assert [each["probability"] for each in ours] == pytest.approx([each["score"] for each in theirs], abs=1e-5)


def test_all_tokens_of_our_own_model_add_up_to_one(pretrained, words, cli, tmp_path):
    (tmp_path / "gaps.txt").write_text("the {mask} .\n")
    (answer,) = helpers.json_lines(cli("fill_mask", model=pretrained, input=tmp_path / "gaps.txt", top_k=1000).out)
    (candidates,) = answer["candidates"]
    assert len(candidates) == words.size
    assert sum(each["probability"] for each in candidates) == pytest.approx(1)


@pytest.mark.parametrize(
    ("text", "cause"), [("the [MASK] .", "no {mask}"), ("cat " * 40 + "{mask}", "tokens that fit")]
)
def test_a_text_that_cannot_be_filled_is_refused_by_line(pretrained, cli, tmp_path, text, cause):
    (tmp_path / "gaps.txt").write_text(f"the {{mask}} .\n{text}\n")
    result = cli("fill_mask", model=pretrained, input=tmp_path / "gaps.txt")
    result.refused("gaps.txt, line 2", cause)
    assert not result.out


def test_a_classifier_is_refused(classifier, cli, sample):
    cli("fill_mask", model=classifier, input=sample / "dev.csv").refused("no masked-LM head")


def test_a_model_names_the_text_that_it_cannot_fill(pretrained):
    with pytest.raises(bert_zoo.UserError, match=r"texts\[1\]: the text has no"):
        bert_zoo.load(pretrained).fill_mask(["the {mask} .", "the cat ."])
