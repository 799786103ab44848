"""The larger language model that helps `combined` to label a pool."""

import numpy as np
import pytest
import tensorflow as tf

import sflm_tf
from bert_zoo.errors import UserError
from bert_zoo.inputs.examples import Example
from bert_zoo.settings import schema
from sflm_tf import reading
from sflm_tf.methods import combined
from sflm_tf.methods.prompt import LmBff
from sflm_tf.prompts import teacher
from sflm_tf.settings import TrainSettings
from tests import helpers

PROMPT = {"template": "{text} it is {mask}.", "label_words": {"fruit": "fig", "动物": "cat"}}
FEW = [{"text": "the apple apple .", "label": "fruit"}, {"text": "the dog dog .", "label": "动物"}]
POOL = [
    {"text": f"the {first} {second} .", "label": topic}
    for topic, words in helpers.TOPICS.items()
    for first in words
    for second in words
]


@pytest.fixture(scope="module")
def knowing(sample, pretrained, tmp_path_factory):
    """A language model that knows which words are fruit, as no other model of these tests does."""
    output = tmp_path_factory.mktemp("teacher")
    flags = {"steps": 200, "batch_size": 16, "learning_rate": 3e-3, "calibrate": False}
    sflm_tf.train(model=pretrained, train=sample / "train.csv", output=output, **PROMPT, **flags)
    return output


@pytest.mark.slow
def test_the_pool_gets_the_labels_that_only_the_teacher_knows(pretrained, knowing, monkeypatch, tmp_path):
    truth, shares_right = {row["text"]: row["label"] for row in POOL}, []

    def stop_before_training(_settings, data, *_):
        shares_right.append(np.mean([data.labels[label] == truth[text] for (text,), label in data.pseudo_labelled]))
        raise ZeroDivisionError

    monkeypatch.setattr(combined.Combined, "job_class", staticmethod(stop_before_training))
    flags = {"model": pretrained, "sentence_model": pretrained, "train": FEW, "unlabeled": POOL, "output": tmp_path}
    for changes in ({}, {"teacher": knowing}):
        with pytest.raises(ZeroDivisionError):
            sflm_tf.train(**flags, **PROMPT, **changes)
    assert shares_right[0] < 0.8
    assert shares_right[1] > shares_right[0] + 0.1


@pytest.mark.slow
@pytest.mark.parametrize("had_one", [True, False])
def test_a_run_does_not_resume_with_another_teacher(pretrained, knowing, tmp_path, had_one):
    flags = {"model": pretrained, "sentence_model": pretrained, "train": FEW, "unlabeled": POOL, "output": tmp_path}
    sflm_tf.train(**flags, **PROMPT, teacher=knowing if had_one else None, steps=1, calibrate=False)
    with pytest.raises(UserError, match="teacher"):
        sflm_tf.train(**flags, teacher=pretrained, steps=2)


@pytest.mark.parametrize(
    ("label_of", "is_usual", "gets_one"),
    [(lambda row: row % 3, True, True), (lambda row: row // 6, True, False), (lambda row: row % 3, False, False)],
    ids=["hard", "easy", "hard, with a model of one's own"],
)
def test_a_teacher_comes_unasked_only_where_most_answers_are_wrong(
    pretrained, monkeypatch, label_of, is_usual, gets_one
):
    if is_usual:
        usual = combined.ENGLISH._replace(prompt=str(pretrained), sentences=(str(pretrained),))
        monkeypatch.setattr(combined, "ENGLISH", usual)
    texts = [f"{word} " * count for word in ("fig", "cat", "owl") for count in range(6, 12)]
    train = [{"text": text, "label": ("fig", "cat", "owl")[label_of(row)]} for row, text in enumerate(texts)]
    flags = {"model": pretrained, "sentence_model": pretrained, "method": "combined", "template": "{text} {mask}"}
    settings = schema.resolve(TrainSettings, flags | {"train": train, "unlabeled": POOL, "output": "never written"})
    data, method = reading.read(settings), combined.Combined()
    settings, start = method.start(settings, data)
    assert bool(method.resolve(settings, data, start, tf.distribute.get_strategy()).teacher) == gets_one


@pytest.mark.slow
def test_the_words_vote_is_that_of_transformers_less_the_mean_of_the_classes(hub):
    name, words = "google/bert_uncased_L-2_H-128_A-2", {"bad": "terrible", "good": "great"}
    texts = ["a dull mess", "slow and far too long", "not one laugh", "a joy to watch", "fine acting", "sad"]
    train = [{"text": text, "label": label} for text, label in zip(texts, ["bad"] * 3 + ["good"], strict=False)]
    flags = {"model": f"hf://{name}", "template": "{text} it was {mask}.", "label_words": words, "precision": "float32"}
    settings = schema.resolve(TrainSettings, flags | {"train": train, "output": "never written"})
    data = reading.read(settings)
    settings, start = LmBff().start(settings, data)
    ours, _ = teacher.votes(settings, data, start, [Example((text,)) for text in texts[4:]])

    transformers = pytest.importorskip("transformers")
    tokenizer = transformers.BertTokenizer.from_pretrained(name)
    inputs = tokenizer([f"{text} it was [MASK]." for text in texts], padding=True, return_tensors="pt")
    logits = transformers.BertForMaskedLM.from_pretrained(name)(**inputs).logits.detach()
    theirs = logits[inputs.input_ids == tokenizer.mask_token_id].numpy()
    theirs = theirs[:, tokenizer.convert_tokens_to_ids(list(words.values()))]
    np.testing.assert_allclose(ours, theirs[4:] - (theirs[:3].mean(axis=0) + theirs[3]) / 2, atol=1e-3)
