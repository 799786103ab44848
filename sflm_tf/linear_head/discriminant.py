"""A linear classifier on fixed vectors, which learns from a few labelled rows and then from a pool.

It is linear discriminant analysis: each class is a Gaussian around its own mean, and all share one covariance. In the
shapes below, C is the number of classes, D the length of a vector and U the number of rows in the pool.
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.special

from sflm_tf import cross_validation
from sflm_tf.cross_validation import LeftOut
from sflm_tf.defaults import FEW_CLASSES, FEWEST_POOL_ROWS
from sflm_tf.linear_head import voting

_FOLDS = 5
_ROUNDS = 4
_NEIGHBOURS = 5
_NEIGHBOURS_SAY = 0.5  # the part of a row's pseudo-label that comes from its neighbours
_TYPICAL_MARGIN = 5.0  # logits are scaled so that the median row's two best classes lie so far apart
_PASSES = 20
_CLEARLY = 2  # times as uneven as luck would make them
_LEAST_SHRINKAGE = 0.05
# For a problem `from_names`:
_POOL_ROWS_OF_A_CLASS = 15  # the pool counts as no more, so that a few labels can overrule it
_ROWS_TO_TRUST_A_COVARIANCE = 3  # for each dimension, as it comes mostly from pseudo-labels
_TINY = 1e-9


@dataclasses.dataclass(frozen=True)
class Problem:
    """The vectors to learn from.

    Attributes:
        labelled: Those of the labelled rows, [rows, D].
        classes: The class of each labelled row, [rows]. Unless `from_names`, every class has at least one.
        pool: Those of the unlabeled rows, [U, D].
        names: Those of the classes' names, [C, D], if the names mean something. Each counts as one more labelled row.
        priors: Each class's share of the pool, [C]. With None, the shares are estimated.
        groups: Numbers the labelled rows so that duplicates share a number, [rows]. With None, there are none.
        from_names: Whether the classes have come from a list. Each may then have any number of labelled rows, or
            none.
        votes: The logits that each of some other models gives the pool, [U, C].
    """

    labelled: np.ndarray
    classes: np.ndarray
    pool: np.ndarray
    names: np.ndarray | None = None
    priors: np.ndarray | None = None
    groups: np.ndarray | None = None
    from_names: bool = False
    votes: Sequence[np.ndarray] = ()

    @property
    def row_groups(self) -> np.ndarray:
        return np.arange(len(self.classes)) if self.groups is None else self.groups

    @property
    def class_count(self) -> int:
        return int(self.classes.max()) + 1 if self.names is None else len(self.names)

    @property
    def has_many_names(self) -> bool:
        return self.from_names and self.class_count > FEW_CLASSES

    def known_rows(self) -> tuple[np.ndarray, np.ndarray]:
        """The labelled rows and the names: their vectors [rows, D], and their one-hot classes [rows, C]."""
        one_hot = np.eye(self.class_count)
        if self.names is None:
            return self.labelled, one_hot[self.classes]
        return np.concatenate([self.labelled, self.names]), np.concatenate([one_hot[self.classes], one_hot])

    def without(self, rows: np.ndarray) -> "Problem":
        """The problem without the labelled rows of these numbers."""
        labelled, classes = np.delete(self.labelled, rows, axis=0), np.delete(self.classes, rows)
        return dataclasses.replace(self, labelled=labelled, classes=classes, groups=None)

    def with_pool_labelled(self, rows: np.ndarray, classes: np.ndarray) -> "Problem":
        """The problem in which the pool's rows of the numbers `rows` follow the labelled ones, with these `classes`."""
        return dataclasses.replace(
            self,
            labelled=np.concatenate([self.labelled, self.pool[rows]]),
            classes=np.concatenate([self.classes, classes]),
            pool=np.delete(self.pool, rows, axis=0),
            groups=None,
        )


class Head(NamedTuple):
    """The weights of a dense layer."""

    kernel: np.ndarray  # [D, C]
    bias: np.ndarray  # [C]

    def logits(self, vectors: np.ndarray) -> np.ndarray:
        return vectors @ self.kernel + self.bias

    def scaled(self, factor: float) -> "Head":
        """The head whose logits are so many times these."""
        return Head(self.kernel * factor, self.bias * factor)


class Fit(NamedTuple):
    """A trained head, with what cross-validation says of it."""

    head: Head
    left_out: LeftOut | None  # None if no row could be left out


def fit(problem: Problem) -> Fit:
    """Trains a head, and scales its logits so that its confidence suits rows that it has not seen."""
    problem = dataclasses.replace(problem, priors=_priors_to_hold(problem))
    head = self_trained(problem)

    def answer(rows: np.ndarray) -> np.ndarray:
        return self_trained(problem.without(rows)).logits(problem.labelled[rows])

    needs_each_class = not problem.from_names
    left_out = cross_validation.left_out(problem.classes, problem.row_groups, _FOLDS, answer, needs_each_class)
    if left_out is None:
        return Fit(head.scaled(_unchecked_scale(head, problem)), None)
    return Fit(head.scaled(left_out.calibrating_factor()), left_out)


def refit(before: Problem, fitted: Fit, after: Problem) -> Head:
    """Trains a head on the vectors of an encoder that has itself been trained on the labelled rows.

    Such an encoder knows those rows, so leaving some out of the head's training would flatter it. Whatever rests on
    that is taken from the earlier vectors: whether the pool is uneven, and how sure the head is of a typical row.

    Args:
        before: The vectors from before the encoder was trained.
        fitted: The result of `fit` on them.
        after: The same rows' vectors now.
    """
    head = self_trained(dataclasses.replace(after, priors=_priors_to_hold(before)))
    has_pool = len(before.pool) >= FEWEST_POOL_ROWS
    earlier_logits = fitted.head.logits(before.pool if has_pool else before.labelled)
    logits = head.logits(after.pool if has_pool else after.labelled)
    return head.scaled(_margin_scale(logits) / _margin_scale(earlier_logits))


def joint_pool_classes(problem: Problem, partner_logits: np.ndarray, partners_say: float = 1) -> np.ndarray:
    """Each pool row's class [U], as a head and another model agree on it.

    The head learns from their joint answers in rounds, so it picks up what only the other model can see. Unless the
    pool's shares are given, no class is favoured, for a common one would swallow a rare one.

    Args:
        problem: The head's vectors.
        partner_logits: What the other model makes of the pool, [U, C].
        partners_say: Its weight, where the head's is 1.
    """

    def joint_probabilities(head: Head) -> np.ndarray:
        logits = _at_typical_margin(head.logits(problem.pool)) + partners_say * _at_typical_margin(partner_logits)
        probabilities = scipy.special.softmax(_at_typical_margin(logits), axis=1)
        return probabilities if problem.priors is None else _with_priors(probabilities, problem.priors)

    known_vectors, known_targets = problem.known_rows()
    vectors = np.concatenate([problem.pool, known_vectors])
    head = supervised(problem)
    for _ in range(_ROUNDS):
        pseudo_labels = _normalized(joint_probabilities(head) ** 2)
        head = _discriminant(vectors, np.concatenate([pseudo_labels, known_targets]), problem)
    return joint_probabilities(head).argmax(axis=1)


def _priors_to_hold(problem: Problem) -> np.ndarray | None:
    """The shares [C] that self-training holds the pool to, or None if it is to find them."""
    if problem.from_names:
        return problem.priors
    # Among many classes, a few would swallow their neighbours. Holding the shares equal stops that.
    if problem.priors is None and problem.class_count > FEW_CLASSES and not _is_clearly_uneven(problem):
        return _equal_priors(problem)
    return problem.priors


def pool_priors(problem: Problem) -> np.ndarray:
    """An estimate of each class's share of the pool, [C]. They are taken as equal unless they clearly are not."""
    if not _is_clearly_uneven(problem):
        return _equal_priors(problem)
    class_sizes = _pool_probabilities(self_trained(problem), problem).sum(axis=0) + 1
    return class_sizes / class_sizes.sum()


def _pool_probabilities(head: Head, problem: Problem) -> np.ndarray:
    """Each pool row's probability of each class, [U, C], allowing for how common the classes are in the pool."""
    logits = head.logits(problem.pool)
    if problem.votes:
        logits = voting.joint_logits([logits, *problem.votes])
    if problem.from_names and problem.priors is None:  # estimating them would shrink a class whose name fits badly
        return _held(scipy.special.softmax(_at_typical_margin(logits), axis=1), problem)
    return _probabilities(logits, problem.priors)


def _discriminant(vectors: np.ndarray, targets: np.ndarray, problem: Problem) -> Head:
    """Fits the Gaussians to `vectors` [rows, D], whose `targets` [rows, C] may spread a row over several classes.

    A row whose targets add up to less than 1 counts for that much less.
    """
    import sklearn.covariance  # here, as it takes a second that other methods can save

    class_sizes, weights = targets.sum(axis=0), targets.sum(axis=1)
    centre = np.average(vectors, axis=0, weights=weights)
    centred = vectors - centre
    means = targets.T @ centred / class_sizes[:, None]
    weighted = centred * np.sqrt(weights)[:, None]
    within_classes = (weighted.T @ weighted - (means.T * class_sizes) @ means) / weights.sum()
    covariance = sklearn.covariance.shrunk_covariance(within_classes, _shrinkage(problem)) + _TINY * np.eye(len(centre))
    kernel = scipy.linalg.cho_solve(scipy.linalg.cho_factor(covariance), means.T)
    squared_distances = (means * kernel.T).sum(axis=1)  # of the means from the centre
    if problem.has_many_names:  # a muddled class's mean lies near the centre, and would attract every unclear row
        kernel /= np.sqrt(squared_distances + _TINY)
        return Head(kernel, -centre @ kernel)
    return Head(kernel, -centre @ kernel - squared_distances / 2)


def _shrinkage(problem: Problem) -> float:
    """How far the covariance is pulled towards a sphere. The fewer the labelled rows, the less of it can be known."""
    rows, width = problem.labelled.shape
    evidence = rows / _ROWS_TO_TRUST_A_COVARIANCE if problem.from_names else 2 * rows
    return max(_LEAST_SHRINKAGE, width / (width + evidence))


def supervised(problem: Problem) -> Head:
    """Fits the labelled rows and the names alone."""
    return _discriminant(*problem.known_rows(), problem)


def self_trained(problem: Problem) -> Head:
    """Fits the labelled rows, and then in rounds the pool too, under the classes that the round before gave it."""
    head = supervised(problem)
    if len(problem.pool) < FEWEST_POOL_ROWS:
        return head
    known_vectors, known_targets = problem.known_rows()
    vectors = np.concatenate([problem.pool, known_vectors])
    neighbours = _neighbours(vectors)[: len(problem.pool)]
    for _ in range(_ROUNDS):
        alone = _pool_probabilities(head, problem)
        of_neighbours = np.concatenate([alone, known_targets])[neighbours].mean(axis=1)
        smoothed = (1 - _NEIGHBOURS_SAY) * alone + _NEIGHBOURS_SAY * of_neighbours
        pseudo_labels = _normalized(smoothed**2)  # squaring undoes the blur that smoothing brings
        pseudo_labels = _held(pseudo_labels, problem)
        if problem.from_names and not problem.votes:
            pseudo_labels *= min(1, _POOL_ROWS_OF_A_CLASS * problem.class_count / len(problem.pool))
        head = _discriminant(vectors, np.concatenate([pseudo_labels, known_targets]), problem)
    return head


def _neighbours(vectors: np.ndarray) -> np.ndarray:
    """The numbers of each row's nearest other rows, [rows, neighbours]."""
    import sklearn.neighbors

    search = sklearn.neighbors.NearestNeighbors(n_neighbors=_NEIGHBOURS, metric="cosine")
    return search.fit(vectors - vectors.mean(axis=0)).kneighbors(return_distance=False)


def _probabilities(logits: np.ndarray, priors: np.ndarray | None) -> np.ndarray:
    """The pool's `logits` [U, C] as probabilities that allow for how common each class is.

    Without `priors` [C], expectation maximisation finds them (Saerens et al. 2002).
    """
    likelihoods = scipy.special.softmax(_at_typical_margin(logits), axis=1)
    if priors is not None:
        return _with_priors(likelihoods, priors)
    probabilities = likelihoods
    for _ in range(_PASSES):
        class_sizes = probabilities.sum(axis=0) + 1  # each starts with one row, so that none can vanish
        probabilities = _normalized(likelihoods * class_sizes)
    return probabilities


def _held(probabilities: np.ndarray, problem: Problem) -> np.ndarray:
    """The pool's `probabilities` [U, C], held to its shares if those are known.

    Many classes from a list are held halfway to equal shares. Then none swallows its neighbours, yet some can be rare.
    """
    if problem.priors is not None:
        return _with_priors(probabilities, problem.priors)
    return _with_priors(probabilities, _equal_priors(problem), 0.5) if problem.has_many_names else probabilities


def _with_priors(probabilities: np.ndarray, priors: np.ndarray, strength: float = 1) -> np.ndarray:
    """Scales `probabilities` [U, C] until their mean over the rows is `priors` [C]. This is Sinkhorn's method.

    With a `strength` below 1, they go only part of the way.
    """
    scaled = probabilities = probabilities + _TINY
    factors = np.ones(len(priors))
    for _ in range(_PASSES):
        factors = (factors * priors / scaled.mean(axis=0)) ** strength
        scaled = _normalized(probabilities * factors)
    return scaled


def _normalized(weights: np.ndarray) -> np.ndarray:
    return weights / weights.sum(axis=1, keepdims=True)


def _is_clearly_uneven(problem: Problem) -> bool:
    """Whether the pool's predicted classes are more uneven than the luck of which rows were labelled can explain.

    The jackknife measures that luck, by how far the shares move when some labelled rows are left out.
    """
    if len(problem.pool) < FEWEST_POOL_ROWS:
        return False
    folds = cross_validation.folds(problem.classes, problem.row_groups, _FOLDS)
    predictions = [supervised(problem.without(rows)).logits(problem.pool).argmax(axis=1) for rows in folds]
    if len(predictions) < 2:
        return False
    priors = _normalized(np.array([np.bincount(classes, minlength=problem.class_count) for classes in predictions]))
    from_luck = (len(priors) - 1) * priors.var(axis=0).sum()
    in_all = np.square(priors.mean(axis=0) - _equal_priors(problem)).sum()
    return bool(in_all > _CLEARLY * from_luck)


def _equal_priors(problem: Problem) -> np.ndarray:
    return np.full(problem.class_count, 1 / problem.class_count)


def _margin_scale(logits: np.ndarray) -> float:
    """The factor that gives the median row of `logits` [rows, C] the typical margin."""
    return _TYPICAL_MARGIN / cross_validation.median_margin(logits)


def _at_typical_margin(logits: np.ndarray) -> np.ndarray:
    return logits * _margin_scale(logits)


def _unchecked_scale(head: Head, problem: Problem) -> float:
    """The factor on a head's logits where no row can be left out. It is surer of rows that it has learned from."""
    if len(problem.pool) < FEWEST_POOL_ROWS:
        return _margin_scale(head.logits(problem.known_rows()[0] if problem.from_names else problem.labelled))
    return cross_validation.USUAL_MARGIN / cross_validation.median_margin(head.logits(problem.pool))
