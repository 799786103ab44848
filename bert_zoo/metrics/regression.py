"""Scores for predicted numbers."""

import numpy as np


def scores(predicted: np.ndarray, targets: np.ndarray) -> dict[str, float]:
    """Correlations and errors of `predicted` [B]. `loss` is the mean squared error; a constant correlates at 0."""
    import scipy.stats  # slow to import

    pearson = spearman = 0.0
    if np.ptp(predicted) > 0 and np.ptp(targets) > 0:
        pearson = float(scipy.stats.pearsonr(predicted.astype(np.float64), targets).statistic)
        spearman = float(scipy.stats.spearmanr(predicted, targets).statistic)
    errors = predicted - targets
    return {
        "pearson": pearson,
        "spearman": spearman,
        "loss": float(np.mean(errors**2)),
        "mean_absolute_error": float(np.mean(np.abs(errors))),
    }
