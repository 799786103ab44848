"""Simulates `compare`'s test: how often it claims a difference that is not there, and finds one that is.

python -m tools.studies.simulate_significance
"""

import itertools
from typing import NamedTuple

import numpy as np

from bert_zoo import console
from bert_zoo.workflows.compare import significance

SIMULATIONS = 10_000


class World(NamedTuple):
    """The sources of noise in a simulated comparison of accuracies."""

    rows: int
    seed_spread: float  # the deviation of a run's true accuracy, beyond what its unstable rows cause
    encoder_rows: float  # the share of rows that an encoder always gets right or wrong, for reasons of its own
    unstable: float  # the share of rows that a run gets right or wrong by chance
    first_rival_spread: float = 1  # how many times that spread the first rival has


WORLDS = {
    "10,000 rows": World(10_000, 0.002, 0.02, 0.2),
    "10,000 rows, one rival unsteady": World(10_000, 0.002, 0.02, 0.2, first_rival_spread=8),
    "10,000 rows, seeds agree": World(10_000, 0, 0.2, 0),
    "400 rows": World(400, 0.01, 0.05, 0.2),
}


def claims(world: World, seeds: int, rivals: int, gap: float = 0, simulations: int = SIMULATIONS) -> np.ndarray:
    """The verdicts of simulated comparisons of a baseline with some rivals.

    Args:
        world: The sources of noise.
        seeds: Runs of each encoder.
        rivals: Encoders beside the baseline.
        gap: How much better the first rival truly is, as a share of the rows.
        simulations: How many comparisons to simulate.

    Returns:
        [simulations, rivals]: 1 where a rival is called better, -1 where worse, and 0 for no claim.
    """
    generator = np.random.default_rng(0)
    encoders, groups = 1 + rivals, significance.GROUPS
    group_size = world.rows // groups
    shifts = generator.normal(0, world.seed_spread, (simulations, encoders, seeds))
    shifts[:, 1] = shifts[:, 1] * world.first_rival_spread + gap
    # Rows that every run gets right or wrong alike drop out of a paired difference, so they are left out.
    by_encoder = generator.binomial(round(group_size * world.encoder_rows), 0.5, (simulations, encoders, 1, groups))
    by_chance = generator.binomial(round(group_size * world.unstable), 0.5, (simulations, encoders, seeds, groups))
    right = by_encoder + by_chance + group_size * shifts[..., None]
    gaps = (right[:, 1:] - right[:, :1]) / group_size  # [simulations, rivals, seeds, groups]
    without_each_group = (gaps.sum(-1, keepdims=True) - gaps) / (groups - 1)
    found = significance.estimate(gaps.mean(-1), without_each_group)
    return np.sign(found.mean) * (significance.holm(found.p_value()) < significance.LEVEL)


def main() -> None:
    rows = [["world", "seeds", "rivals", "false claims", "power at 1 point"]]
    for (name, world), seeds, rivals in itertools.product(WORLDS.items(), (2, 3, 5, 10), (1, 8)):
        false_claims = claims(world, seeds, rivals).any(axis=1)
        true_claims = claims(world, seeds, rivals, gap=0.01)[:, 0] == 1
        rows.append([name, str(seeds), str(rivals), f"{false_claims.mean():.1%}", f"{true_claims.mean():.0%}"])
    print(console.table(rows))


if __name__ == "__main__":
    main()
