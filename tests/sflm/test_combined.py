import numpy as np

from sflm_tf import combined, linear


def problem(pool_sizes):
    """Two classes that overlap a little, and the true classes of the pool's rows."""
    rng = np.random.default_rng(0)

    def rows(sizes):
        classes = np.repeat([0, 1], sizes)
        return rng.normal(size=(len(classes), 8)) + 1.2 * classes[:, None], classes

    pool, truth = rows(pool_sizes)
    return linear.Problem(*rows([16, 16]), pool), truth


def test_an_even_pool_is_taught_whole():
    even, truth = problem([100, 100])
    classes = combined.teachers_classes(even)
    assert list(classes) == list(range(200))
    assert np.mean(np.array(list(classes.values())) == truth) > 0.9


def test_an_uneven_pool_keeps_its_rare_class_and_only_an_even_share_of_the_common_one():
    uneven, _ = problem([20, 180])
    classes = combined.teachers_classes(uneven)
    assert list(classes.values()).count(1) == 100
    assert sum(classes.get(row) == 0 for row in range(20)) >= 16
