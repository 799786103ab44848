"""Whole runs of the methods that use a linear head, and the estimate of the pool's shares."""

import numpy as np
import pytest

import bert_zoo
import sflm_tf
from sflm_tf.methods import combined, joint_labels
from tests import helpers
from tests.fileio.planted import Planted, unrecorded


@pytest.mark.slow
def test_a_model_with_no_masked_lm_head_becomes_an_ordinary_classifier(classifier, sample, pool, sflm, tmp_path):
    output = tmp_path / "run"
    flags = {"model": classifier, "train": sample / "train.csv", "unlabeled": pool, "output": output}
    log = sflm("train", **flags).err
    assert "Using --method=embedding, as --model has no masked-LM head" in log
    assert "by cross-validation on your 64 labelled rows" in log
    model = bert_zoo.load(output)
    assert model.evaluate(sample / "dev.csv")["accuracy"] == 1
    assert "Tuning the encoder" in log
    (served,) = helpers.serve([(model.export(tmp_path / "serving"), {"text": helpers.AWKWARD})])
    helpers.assert_served(served, model.predict(helpers.AWKWARD))

    assert unrecorded(output) == []
    planted = Planted(output, "config.json")
    assert "nothing is left to do" in sflm("train", **flags).err
    assert sflm("train", **flags | {"unlabeled": ""}, overwrite=True).status == 0
    planted.assert_whole()


@pytest.mark.slow
def test_the_prompt_learns_the_pools_labels_and_resumes(flags, classifier, sflm, monkeypatch, tmp_path):
    """One labelled row of each class shows the prompt two words. It can learn the other eight only from the pool."""
    first_answers = []

    def abstain(*arguments, answer=joint_labels.first_prompt_logits):
        """The tests' model knows no language, so its guesses about those eight would only be noise."""
        first_answers.append(answer(*arguments))
        return np.zeros_like(first_answers[-1])

    monkeypatch.setattr(joint_labels, "first_prompt_logits", abstain)
    (few := tmp_path / "few.csv").write_text("text,label\nthe apple apple .,fruit\nthe dog dog .,动物\n")
    (others := tmp_path / "others.csv").write_text(
        "text,label\n"
        + "".join(f"the {word} {word} .,{topic}\n" for topic, words in helpers.TOPICS.items() for word in words)
    )
    del flags["threshold"]
    flags |= {"train": few, "sentence_model": classifier, "steps": 200, "batch_size": 16, "learning_rate": 3e-3}
    flags |= {"checkpoint_steps": 50, "log_steps": 20}
    assert "Using --method=combined" in sflm("train", **flags | {"output": tmp_path / "unbroken"}).err
    assert bert_zoo.evaluate(model=tmp_path / "unbroken", input=others)["accuracy"] == 1
    with monkeypatch.context() as patch:
        helpers.stop_after(patch, 60)
        assert sflm("train", **flags).status == 130
    assert "after step 50" in sflm("train", **flags).err
    helpers.assert_same_weights(flags["output"], tmp_path / "unbroken")
    np.testing.assert_array_equal(first_answers[0], first_answers[-1])
    assert set(first_answers[0].argmax(axis=1)) == {0, 1}


@pytest.mark.parametrize(
    ("changes", "fruit_share"),
    [({}, 0.9), ({"config": "fast"}, 0.5), ({"config": "thorough"}, 0.9), ({"prior": "fruit:1,动物:3"}, 0.25)],
)
def test_sflm_steers_towards_the_pools_own_shares_unless_told_otherwise(flags, changes, fruit_share):
    labelled = [{"text": "fig " * count, "label": "fruit"} for count in range(3, 9)]
    labelled += [{"text": "cat " * count, "label": "动物"} for count in range(3, 9)]
    pool = [{"text": word * (3 + row % 6)} for word, rows in (("fig ", 90), ("cat ", 10)) for row in range(rows)]
    flags |= {"train": labelled, "unlabeled": pool, "template": "{mask} {text}"}
    prepared = sflm_tf.prepare(**flags | changes)
    assert prepared.model.gate.prior[0] == pytest.approx(fruit_share, abs=0.03)


MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def banking_rows(real, split, label_prefix=""):
    folder = real / "data/intents/banking77" / split
    texts, labels = ((folder / name).read_text().splitlines() for name in ("seq.in", "label"))
    rows = [{"text": text, "label": label} for text, label in zip(texts, labels, strict=True)]
    return [row for row in rows if row["label"].startswith(label_prefix)]


@pytest.mark.slow
def test_real_intents_are_learned_as_well_as_by_logistic_regression(real, hub, tmp_path):
    """The ten classes about cards are easy to confuse."""
    sentence_transformers = pytest.importorskip("sentence_transformers")
    from sklearn.linear_model import LogisticRegression

    def columns(rows):
        return peer.encode([row["text"] for row in rows]), [row["label"] for row in rows]

    train, pool, test = (banking_rows(real, split, "card") for split in ("train_5", "valid", "test"))
    model = sflm_tf.train(model=f"hf://{MINILM}", train=train, unlabeled=pool, output=tmp_path)
    peer = sentence_transformers.SentenceTransformer(MINILM)
    regression = LogisticRegression(C=100, max_iter=1000).fit(*columns(train))
    assert model.evaluate(test)["accuracy"] > regression.score(*columns(test)) - 0.01


@pytest.mark.slow
def test_tuning_the_encoder_helps_with_many_real_intents(real, hub, tmp_path):
    flags = {"model": f"hf://{MINILM}", "train": banking_rows(real, "train_5")}
    frozen = sflm_tf.train(**flags, contrastive_steps=0, output=tmp_path / "frozen")
    tuned = sflm_tf.train(**flags, output=tmp_path / "tuned")
    validation = banking_rows(real, "valid")
    assert tuned.evaluate(validation)["accuracy"] > frozen.evaluate(validation)["accuracy"]


@pytest.mark.parametrize(("changes", "cats_seen"), [({}, 7 * 12), ({"prior": "fruit:9,动物:1"}, 12)])
def test_the_new_prompt_sees_a_rare_class_about_as_often_unless_the_shares_are_given(
    flags, classifier, monkeypatch, changes, cats_seen
):
    taught = []

    def stop_before_training(_settings, data, *_):
        taught.extend([*data.classes(), *(row.label for row in data.pseudo_labelled)])
        raise ZeroDivisionError

    monkeypatch.setattr(joint_labels, "first_prompt_logits", lambda *_: None)
    monkeypatch.setattr(joint_labels.discriminant, "joint_pool_classes", lambda *_: np.repeat([0, 1], [90, 10]))
    monkeypatch.setattr(combined.Combined, "job_class", staticmethod(stop_before_training))
    labelled = [
        {"text": f"{word} " * count, "label": label}
        for word, label in (("fig", "fruit"), ("cat", "动物"))
        for count in (1, 2)
    ]
    del flags["threshold"]
    flags |= {"train": labelled, "unlabeled": [{"text": "fig " * (1 + row)} for row in range(100)]}
    with pytest.raises(ZeroDivisionError):
        sflm_tf.train(**flags | changes, method="combined", sentence_model=classifier)
    assert np.bincount(taught).tolist() == [92, cats_seen]
