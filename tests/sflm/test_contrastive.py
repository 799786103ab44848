"""The contrastive tuning of a sentence encoder, for `--method=embedding`."""

import collections
import itertools

import numpy as np
import pytest
import tensorflow as tf

import bert_zoo
from sflm_tf.linear_head import contrastive
from tests import helpers


@pytest.fixture
def many_classes(classifier, tmp_path):
    """The flags of a run with twelve classes, each of which has two words of its own."""
    pairs = itertools.islice(itertools.combinations(itertools.chain(*helpers.TOPICS.values()), 2), 12)
    lines = [f"{'the ' * count}{one} {other},{one} {other}\n" for one, other in pairs for count in range(3)]
    (train := tmp_path / "train.csv").write_text("text,label\n" + "".join(lines))
    return {"model": classifier, "train": train, "output": tmp_path / "run"}


def test_the_loss_is_pytorchs_cross_entropy_on_each_rows_classmates():
    torch = pytest.importorskip("torch")
    vectors = np.random.default_rng(0).normal(size=(12, 8)).astype(np.float32)
    classes = np.tile([5, 2, 7], 4)
    losses = []
    for row in range(12):
        others = np.delete(np.arange(12), row)
        logits = torch.cosine_similarity(torch.tensor(vectors[[row]]), torch.tensor(vectors[others])) / 0.07
        targets = torch.tensor((classes[others] == classes[row]) / 3, dtype=torch.float32)
        losses.append(torch.nn.functional.cross_entropy(logits, targets).item())
    ours = contrastive.loss(tf.constant(vectors), tf.constant(classes))
    assert float(ours) == pytest.approx(np.mean(losses), rel=1e-5)


def test_a_batch_has_four_rows_of_each_of_sixteen_classes_that_resemble_each_other():
    """The 40 classes form ten families of four. A class has from one row to six."""
    classes = np.repeat(np.arange(40), 1 + np.arange(40) % 6)
    vectors = np.eye(10)[classes // 4] + np.random.default_rng(0).normal(scale=0.01, size=(len(classes), 10))
    batches = list(itertools.islice(contrastive.draw_batches(vectors, classes, 16, seed=0), 100))
    for rows in batches:
        assert list(collections.Counter(classes[rows]).values()) == [4] * 16
        assert len(set(classes[rows] // 4)) == 4
    assert set(np.concatenate(batches)) == set(range(len(classes)))


@pytest.mark.slow
def test_many_classes_tune_the_encoder_repeatably(many_classes, sflm, tmp_path):
    output = many_classes["output"]
    assert "The model gets about" in sflm("train", **many_classes).err
    assert helpers.changed_encoder_tensors(many_classes["model"], output)
    assert bert_zoo.evaluate(model=output, input=many_classes["train"])["accuracy"] == 1
    assert "nothing is left to do" in sflm("train", **many_classes).err
    assert "contrastive_steps" in sflm("train", **many_classes, contrastive_steps=5).err
    sflm("train", **many_classes | {"output": tmp_path / "again"})
    helpers.assert_same_weights(output, tmp_path / "again")


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_the_encoder_is_tuned_on_one_device_at_the_precision_given(precision, many_classes, sflm):
    log = sflm("train", **many_classes, precision=precision, strategy="mirrored", devices=2).err
    assert f"Computing on one CPU in {precision}." in log
    assert helpers.changed_encoder_tensors(many_classes["model"], many_classes["output"])
    # Untuned, the model gets half of the rows right. Tuned, a few are near ties, which each CPU rounds its own way.
    assert bert_zoo.evaluate(model=many_classes["output"], input=many_classes["train"])["accuracy"] > 0.8


@pytest.mark.slow
def test_a_run_from_before_tuning_existed_is_still_finished(many_classes, sflm):
    sflm("train", **many_classes, contrastive_steps=0)
    assert not helpers.changed_encoder_tensors(many_classes["model"], many_classes["output"])
    helpers.store_as_version_1(many_classes["output"], without=["contrastive_steps"])
    assert "nothing is left to do" in sflm("train", **many_classes).err
    assert "holds a run with other settings" in sflm("train", **many_classes, contrastive_steps=60).err


@pytest.mark.parametrize(("class_count", "sizes"), [(2, [8, 8]), (3, [5, 5, 5]), (10, [4] * 6)])
def test_a_batch_of_few_classes_has_from_15_rows_to_24(class_count, sizes):
    classes = np.repeat(np.arange(class_count), 16)
    vectors = np.random.default_rng(0).normal(size=(len(classes), 4))
    rows = next(contrastive.draw_batches(vectors, classes, 6, seed=0))
    assert list(collections.Counter(classes[rows]).values()) == sizes
    assert len(set(rows)) == len(rows)
