"""The linear head, on Gaussian clouds whose true classes are known."""

import dataclasses

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import balanced_accuracy_score

from sflm_tf.linear_head import background, discriminant

WIDTH = 24
NO_POOL = np.zeros((0, WIDTH))


def clouds(counts, seed, distance=2.5):
    """`counts[c]` points around the c-th axis, and their classes."""
    classes = np.repeat(np.arange(len(counts)), counts)
    noise = np.random.default_rng(seed).normal(size=(len(classes), WIDTH))
    return noise + distance * np.eye(WIDTH)[classes], classes


def accuracy(problem, vectors, classes):
    return np.mean(discriminant.fit(problem).head.logits(vectors).argmax(axis=1) == classes)


def test_with_no_pool_it_is_scikit_learns_discriminant():
    labelled, classes = clouds([12, 12, 12], seed=0)
    unseen, _ = clouds([100, 100, 100], seed=1)
    shrinkage = WIDTH / (WIDTH + 2 * len(labelled))
    peer = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=shrinkage).fit(labelled, classes)
    ours = discriminant.fit(discriminant.Problem(labelled, classes, NO_POOL)).head.logits(unseen)
    theirs = peer.decision_function(unseen)
    # Ours are scaled to be calibrated, and a row's logits may all be shifted alike.
    ours, theirs = (logits - logits.mean(axis=1, keepdims=True) for logits in (ours, theirs))
    np.testing.assert_allclose(ours / ours.std(), theirs / theirs.std(), atol=1e-6)


@pytest.mark.parametrize("counts", [[200, 200, 200], [540, 30, 30]], ids=["even", "skewed"])
def test_a_pool_helps_whatever_its_priors(counts):
    pool, _ = clouds(counts, seed=1)
    unseen = clouds(counts, seed=2)
    alone = discriminant.Problem(*clouds([4, 4, 4], seed=0), NO_POOL)
    assert accuracy(dataclasses.replace(alone, pool=pool), *unseen) > accuracy(alone, *unseen) + 0.02


@pytest.mark.parametrize("counts", [[300, 300], [540, 60], [60, 540]], ids=str)
def test_the_pools_priors_are_found(counts):
    problem = discriminant.Problem(*clouds([16, 16], seed=0), clouds(counts, seed=1)[0])
    np.testing.assert_allclose(discriminant.pool_priors(problem), np.divide(counts, 600), atol=0.06)


@pytest.mark.parametrize("distance", [0, 1.5, 3])
def test_the_estimate_and_the_confidence_hold_on_unseen_rows(distance):
    fitted = discriminant.fit(discriminant.Problem(*clouds([80, 80, 80], 0, distance), NO_POOL))
    unseen, classes = clouds([500, 500, 500], 1, distance)
    logits = fitted.head.logits(unseen)
    true_accuracy = np.mean(logits.argmax(axis=1) == classes)
    confidence = np.mean(np.exp(logits).max(axis=1) / np.exp(logits).sum(axis=1))
    assert fitted.left_out.estimate().accuracy == pytest.approx(true_accuracy, abs=0.08)
    assert confidence == pytest.approx(true_accuracy, abs=0.08)


def test_one_row_a_class_gives_a_head_and_no_estimate():
    labelled, classes = clouds([1, 1, 1], seed=0)
    fitted = discriminant.fit(discriminant.Problem(labelled, classes, NO_POOL))
    assert fitted.head.logits(labelled).argmax(axis=1).tolist() == [0, 1, 2]
    assert fitted.left_out is None


def test_texts_that_are_all_alike_give_even_odds():
    fitted = discriminant.fit(discriminant.Problem(np.ones((6, WIDTH)), np.array([0, 1] * 3), np.ones((60, WIDTH))))
    np.testing.assert_allclose(fitted.head.logits(np.ones((1, WIDTH))), 0, atol=1e-3)


@pytest.mark.parametrize("pool_size", [0, 100])
def test_a_refitted_head_is_as_sure_as_the_first_whatever_the_new_vectors_scale(pool_size):
    before = discriminant.Problem(*clouds([16, 16, 16], seed=0), clouds([pool_size] * 3, seed=1)[0])
    after = dataclasses.replace(before, labelled=-9 * before.labelled, pool=-9 * before.pool)
    fitted = discriminant.fit(before)
    unseen, _ = clouds([50, 50, 50], seed=2)
    logits = discriminant.refit(before, fitted, after).logits(-9 * unseen)
    np.testing.assert_allclose(logits, fitted.head.logits(unseen), atol=1e-5)


def partner_logits(classes, seed):
    """The answers of a model that is right about five times in six, and whose mistakes are its own."""
    return 1.4 * np.eye(2)[classes] + np.random.default_rng(seed).normal(size=(len(classes), 2))


@pytest.mark.parametrize("counts", [[300, 300], [540, 60]], ids=["even", "skewed"])
def test_a_head_and_its_partner_label_the_pool_better_than_either(counts):
    pool, truth = clouds(counts, seed=1, distance=1.8)
    problem = discriminant.Problem(*clouds([16, 16], seed=0, distance=1.8), pool)
    partner = partner_logits(truth, seed=2)
    alone = discriminant.fit(dataclasses.replace(problem, pool=NO_POOL)).head.logits(pool)
    best_single = max(balanced_accuracy_score(truth, logits.argmax(axis=1)) for logits in (alone, partner))
    assert balanced_accuracy_score(truth, discriminant.joint_pool_classes(problem, partner)) > best_single + 0.03


def test_the_size_of_the_partners_logits_gives_it_no_more_say():
    pool, truth = clouds([100, 100], seed=1)
    problem = discriminant.Problem(*clouds([16, 16], seed=0), pool)
    partner = partner_logits(truth, seed=2)
    np.testing.assert_array_equal(
        discriminant.joint_pool_classes(problem, 1000 * partner), discriminant.joint_pool_classes(problem, partner)
    )


def test_the_joint_classes_keep_to_given_priors():
    pool, truth = clouds([300, 300], seed=1, distance=1)
    problem = discriminant.Problem(*clouds([16, 16], seed=0, distance=1), pool, priors=np.array([0.8, 0.2]))
    assert discriminant.joint_pool_classes(problem, partner_logits(truth, seed=2)).mean() == pytest.approx(
        0.2, abs=0.05
    )


def test_a_background_doubts_texts_of_no_class_and_keeps_the_others_confidence():
    random = np.random.default_rng(0)
    means = random.normal(size=(30, 64))

    def rows(classes):
        return means[classes] + 2 * random.normal(size=(len(classes), 64))

    classes = np.repeat(np.arange(20), 20)
    problem = discriminant.Problem(rows(classes), classes, means[:0])
    fitted = discriminant.fit(problem)
    head, logit = background.added(problem, fitted.left_out, fitted.head)

    def confidences(vectors):
        with_background = np.column_stack([head.logits(vectors), np.full(len(vectors), logit)])
        return softmax(with_background, axis=1)[:, :-1].max(), softmax(fitted.head.logits(vectors), axis=1).max()

    inside, outside = (
        np.mean([confidences(row[None]) for row in rows(each)], axis=0) for each in (classes, 20 + classes // 2)
    )
    assert inside[0] == pytest.approx(inside[1], abs=0.03)
    assert outside[0] < outside[1] - 0.05


def test_the_background_does_not_rise_with_the_labelled_rows_that_tuning_has_set_apart():
    labelled, classes = clouds([16] * 15, seed=0)
    pool, _ = clouds([30] * 15, seed=1)
    unseen, _ = clouds([100] * 15, seed=2)
    before = discriminant.Problem(labelled, classes, pool)
    after = discriminant.Problem(labelled + 3 * np.eye(WIDTH)[classes], classes, pool)
    fitted = discriminant.fit(before)
    head, logit = background.added(after, fitted.left_out, discriminant.refit(before, fitted, after))
    assert 0.01 < np.mean(head.logits(unseen).max(axis=1) < logit) < 0.25
