"""Pareto k-hat: how heavy the tail of a posterior's ratio to an approximation of it is."""

import numpy as np
from scipy.stats import genpareto

POOR = 0.7


def tail_index(log_ratios: np.ndarray, rounding: float) -> float:
    """From the log ratios at the approximation's draws. It is -inf if they are constant."""
    count = len(log_ratios)
    tail = np.sort(log_ratios)[-int(min(count / 5, 3 * count**0.5)) - 1 :]
    if not np.isfinite(tail).all():
        return np.inf
    if np.median(tail) - tail[0] < rounding:
        return -np.inf
    excess = np.expm1(np.minimum(tail[1:] - tail[0], 300))
    return float(genpareto.fit(excess / np.median(excess), 0.5, floc=0, scale=1)[0])
