"""`--method=cotraining`, whose sentence encoder learns the pool's labels from itself and a prompt."""

import numpy as np
import pytest

import sflm_tf
from bert_zoo.errors import UserError
from sflm_tf.linear_head import contrastive
from sflm_tf.methods import joint_labels
from tests import helpers

pytestmark = pytest.mark.slow


@pytest.fixture
def flags(classifier, pretrained, tmp_path):
    """Only the pool's texts have 10 tokens or more."""
    labelled = [{"text": f"{word} " * (row + 1), "label": word} for row, word in enumerate(["fig", "cat"] * 3)]
    pool = [{"text": f"{word} " * count} for word in ("fig", "apple", "cat", "dog", "owl") for count in range(8, 18)]
    flags = {"model": classifier, "prompt_model": pretrained, "train": labelled, "unlabeled": pool}
    return flags | {"template": "{mask} {text}", "contrastive_steps": 2, "output": tmp_path / "run"}


def test_the_encoder_learns_the_joint_labels_of_all_but_a_tenth_of_the_pool(flags, monkeypatch):
    """The joint labels here go by a text's length, which no encoder would do of its own."""
    lengths, taught = [], set()

    def first_prompt(_settings, _data, _start, pool):
        lengths.extend(len(row.texts[0].split()) + 2 for row in pool)

    def note_rows(_model, title, batches, _steps):
        for batch in batches() if "pool" in title else ():
            first_words, sizes = batch["token_ids"].numpy()[:, 1], batch["padding_mask"].numpy().sum(axis=1)
            taught.update(zip(first_words, sizes, batch["labels"].numpy(), strict=True))

    monkeypatch.setattr(joint_labels, "first_prompt_logits", first_prompt)
    monkeypatch.setattr(joint_labels, "classes", lambda *_: (np.array(lengths) > 14).astype(int))
    monkeypatch.setattr(joint_labels, "passes", lambda _: 20)
    monkeypatch.setattr(contrastive.loop, "train_in_memory", note_rows)
    sflm_tf.train(**flags)
    of_pool = sorted((length, label) for _, length, label in taught if length >= 10)
    assert of_pool == sorted((length, length > 14) for row, length in enumerate(lengths) if row % 10)


def test_only_the_encoder_is_kept_and_a_finished_run_knows_its_prompt(flags, classifier, caplog):
    caplog.set_level("INFO", "bert_zoo")
    model = sflm_tf.train(**flags)
    assert "Using --method=cotraining" in caplog.text
    assert not any(name.startswith("masked_lm") for name in helpers.weights(flags["output"]))
    assert helpers.changed_encoder_tensors(classifier, flags["output"])
    assert [answer["label"] for answer in model.predict(["fig " * 9, "cat " * 9])] == ["fig", "cat"]

    sflm_tf.train(**flags)
    assert "nothing is left to do" in caplog.text
    with pytest.raises(UserError, match="template"):
        sflm_tf.train(**flags | {"template": "{text} {mask}"})
    with pytest.raises(UserError, match="no masked-LM head"):
        sflm_tf.train(**flags | {"prompt_model": classifier})


def test_a_pool_that_is_mostly_one_class_only_helps_to_fit_the_head(flags, monkeypatch, tmp_path):
    monkeypatch.setattr(joint_labels, "first_prompt_logits", lambda *_: None)
    monkeypatch.setattr(joint_labels, "classes", lambda *_: np.repeat([0, 1], [38, 12]))
    sflm_tf.train(**flags)
    sflm_tf.train(**flags | {"prompt_model": None, "template": None, "output": tmp_path / "alone"})
    helpers.assert_same_weights(flags["output"], tmp_path / "alone")


def test_a_small_pool_is_refused(flags):
    with pytest.raises(UserError, match="needs a pool of 50 rows"):
        sflm_tf.train(**flags | {"unlabeled": flags["unlabeled"][:49]})
