"""Each kind's scores, against scikit-learn's and SciPy's."""

import numpy as np
import pytest
import scipy.stats
import sklearn.metrics

from bert_zoo import kinds
from bert_zoo.errors import UserError
from bert_zoo.inputs.examples import Example
from bert_zoo.inputs.labelled import Labelled
from bert_zoo.metrics import classification, regression
from bert_zoo.settings import encoder as encoder_settings
from bert_zoo.store.stored_model import ModelCard

RNG = np.random.default_rng(0)
PROBABILITIES, CLASSES = RNG.dirichlet([1, 1], 50), RNG.integers(0, 2, 50)
NUMBERS, SETS = RNG.normal(size=50), RNG.integers(0, 2, (50, 2))


def kind_of(tokenizer, **fields):
    return kinds.of(ModelCard(encoder=encoder_settings.resolve("origin", None), tokenizer=tokenizer, **fields))


def test_class_scores():
    predicted = PROBABILITIES.argmax(axis=1)
    scores = classification.class_scores(PROBABILITIES, CLASSES, ["f1", "matthews_correlation"])
    assert scores["accuracy"] == sklearn.metrics.accuracy_score(CLASSES, predicted)
    assert scores["f1"] == sklearn.metrics.f1_score(CLASSES, predicted)
    assert scores["loss"] == pytest.approx(sklearn.metrics.log_loss(CLASSES, PROBABILITIES))
    assert scores["matthews_correlation"] == sklearn.metrics.matthews_corrcoef(CLASSES, predicted)


def test_each_classs_scores():
    predicted = PROBABILITIES.argmax(axis=1)
    ours = classification.per_class(predicted, CLASSES, ["x", "y"])
    theirs = sklearn.metrics.classification_report(CLASSES, predicted, target_names=["x", "y"], output_dict=True)
    assert [list(ours[label].values()) for label in "xy"] == [list(theirs[label].values()) for label in "xy"]
    confusion = classification.confusion_matrix(predicted, CLASSES, ["x", "y"])
    as_rows = [[confusion[right][given] for given in "xy"] for right in "xy"]
    assert as_rows == sklearn.metrics.confusion_matrix(CLASSES, predicted).tolist()


def test_number_scores():
    predicted = PROBABILITIES[:, 0]
    scores = regression.scores(predicted, NUMBERS)
    assert scores["pearson"] == scipy.stats.pearsonr(predicted, NUMBERS).statistic
    assert scores["spearman"] == scipy.stats.spearmanr(predicted, NUMBERS).statistic
    assert scores["loss"] == pytest.approx(sklearn.metrics.mean_squared_error(NUMBERS, predicted))


def test_set_scores():
    predicted = PROBABILITIES >= 0.5
    scores = classification.set_scores(predicted, PROBABILITIES, SETS)
    assert scores["accuracy"] == sklearn.metrics.accuracy_score(SETS, predicted)
    assert scores["micro_f1"] == sklearn.metrics.f1_score(SETS.ravel(), predicted.ravel())


def test_a_model_that_gives_one_label_is_reported_with_a_remedy(words, capsys):
    rows = Labelled("rows", [Example(("",), label) for label in "xxy"], ("x", "y"))
    outputs = {"label": np.array([b"x"] * 3), "probabilities": np.tile([0.9, 0.1], (3, 1))}
    kind_of(words, kind="classifier", labels=("x", "y")).warn_if_guessing(outputs, rows)
    warning = capsys.readouterr().err
    assert "same label" in warning
    assert "--class_weights=balanced" in warning


def test_a_kind_from_a_later_release_is_refused(words):
    with pytest.raises(UserError, match=r"kind 'summariser'.*Upgrade"):
        kind_of(words, kind="summariser")
