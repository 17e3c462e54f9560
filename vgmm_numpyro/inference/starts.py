"""Summaries to start an ascent from."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from vgmm_numpyro.data.sampling import sampled
from vgmm_numpyro.data.source import Source
from vgmm_numpyro.inference.ascent import race
from vgmm_numpyro.inference.k_means import k_means
from vgmm_numpyro.inference.problem import Problem
from vgmm_numpyro.inference.rows import EagerRows
from vgmm_numpyro.inference.summarising import from_responsibilities
from vgmm_numpyro.mixture.summary import Summary

_SAMPLE_ROWS = 2048
_ROUGH_STARTS, _SCOUTING = 6, 20


def k_means_start(
    source: Source, view: np.ndarray, clusters: int, rng: np.random.Generator
) -> Summary:
    """`view` holds the rows as k-means should see them."""
    labels = k_means(view, source.part(slice(None))[1], clusters, rng)
    return from_responsibilities(source, labels[:, None] == np.arange(clusters))


def views(source: Source, means_vary: bool) -> list[np.ndarray]:
    """The rows, and where groups may lie apart, the rows less their group's mean."""
    (z, weight), group = source.part(slice(None)), source.table.group
    z = np.nan_to_num(z)
    if group is None or not means_vary:
        return [z]
    sums = np.array([np.bincount(group, column * weight)[group] for column in z])
    return [z, z - sums / np.bincount(group, weight)[group]]


def rough_start(problem: Problem, seed: int) -> Summary:
    """For the stochastic methods: the k-means start that leads highest, as k-means left it."""
    source, prior, rng = problem.rows.source, problem.prior.belief(), np.random.default_rng(seed)
    size = len(problem.prior.concentration)
    source = source.of(sampled(source.table, sample_size(size, source), rng))
    z, *others = views(source, "means" in problem.prior.vary)
    # Distances by the columns, by the clusters' shape in the prior, and with outliers drawn in.
    each = [z, prior.components.precision_root[0].T @ z, np.tanh(z / 2), *others] * _ROUGH_STARTS
    starts = [k_means_start(source, view, size, rng) for view in each]
    sample = replace(problem, rows=EagerRows(source))
    best = max(
        starts, key=lambda start: float(race(sample, prior, [start], -np.inf, _SCOUTING).score)
    )
    return problem.in_best_order(prior, best)[1]


def sample_size(components: int, source: Source) -> int:
    """Enough rows to give each component a shape."""
    return max(_SAMPLE_ROWS, components * (64 + 4 * len(source.blur)))
