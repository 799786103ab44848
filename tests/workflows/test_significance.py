import numpy as np
import pytest
import scipy.stats

from bert_zoo.workflows.compare import significance, summary
from tools.studies import simulate_significance


def test_with_no_noise_from_rows_it_is_scipys_paired_t_test():
    first, second = np.array([0.52, 0.55, 0.54, 0.58]), np.array([0.51, 0.52, 0.53, 0.54])
    found = significance.estimate(first - second, np.repeat((first - second)[:, None], 20, 1))
    theirs = scipy.stats.ttest_rel(first, second)
    assert found.p_value() == pytest.approx(theirs.pvalue, rel=1e-3)
    assert found.mean + found.margin() == pytest.approx(theirs.confidence_interval().high)


def test_where_seeds_agree_it_is_a_t_test_over_the_groups_of_rows():
    rows = np.random.default_rng(0).normal(0.3, 1, 20)
    jackknife = significance.left_out(lambda kept: rows[kept].mean(), len(rows))
    found = significance.estimate(np.full(3, rows.mean()), np.array([jackknife] * 3))
    assert found.p_value() == pytest.approx(scipy.stats.ttest_1samp(rows, 0).pvalue, rel=1e-3)


def test_holms_correction():
    assert significance.holm(np.array([0.01, 0.04, 0.03, 0.005, 0.9])) == pytest.approx([0.04, 0.09, 0.09, 0.025, 0.9])


@pytest.mark.parametrize("world", simulate_significance.WORLDS)
@pytest.mark.parametrize(("seeds", "rivals"), [(2, 1), (3, 8), (10, 1)])
def test_it_claims_no_more_than_its_level(world, seeds, rivals):
    assert simulate_significance.claims(simulate_significance.WORLDS[world], seeds, rivals).any(1).mean() <= 0.06


def test_it_finds_a_point_with_ten_seeds():
    assert (
        simulate_significance.claims(simulate_significance.WORLDS["10,000 rows"], 10, 1, 0.01, 500) == 1
    ).mean() > 0.9


def test_verdicts():
    scores = {"origin": [0.5, 0.51, 0.52], "up": [0.6, 0.611, 0.62], "down": [0.4, 0.411, 0.42]}
    scores |= {"noisy": [0.55, 0.48, 0.53], "same": scores["origin"], "late": [0.9], "absent": []}
    runs = [
        {"encoder": name, "seed": seed, "score": score, "left_out": [score] * 20}
        for name, seed_scores in scores.items()
        for seed, score in enumerate(seed_scores)
    ]
    found = summary.summarise({name: {} for name in scores}, runs, "origin")
    assert {name: entry["verdict"] for name, entry in found.items()} == {
        "origin": "baseline",
        "up": "better than origin",
        "down": "worse than origin",
        "noisy": "no measurable difference",
        "same": "no measurable difference",
        "late": "too few seeds to tell",
    }
    plain = scipy.stats.ttest_rel(scores["up"], scores["origin"]).pvalue
    assert found["up"]["p_value"] == pytest.approx(6 * plain, rel=1e-3)  # comparisons still to come count
