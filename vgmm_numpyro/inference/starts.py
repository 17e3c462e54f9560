"""Summaries to start an ascent from."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import reduce

import numpy as np
from jaxtyping import Float, Int
from scipy.special import entr

from vgmm_numpyro.arrays import Array
from vgmm_numpyro.data.sampling import sampled
from vgmm_numpyro.data.source import Source
from vgmm_numpyro.data.table import row_slices
from vgmm_numpyro.inference.ascent import race
from vgmm_numpyro.inference.kernels import moments_about
from vgmm_numpyro.inference.ordering import in_best_order
from vgmm_numpyro.inference.problem import Problem
from vgmm_numpyro.inference.rows import EagerRows, Rows, with_ones
from vgmm_numpyro.mixture.summary import Summary

_SAMPLE_ROWS = 2048
_ROUGH_STARTS, _SCOUTING = 6, 20
_LLOYD_ITERATIONS = 8


def from_responsibilities(rows: Rows, shares: Float[Array, "N K"]) -> Summary:
    def part(index: slice) -> Summary:
        r = np.array(shares[index].T, dtype=np.float64, order="C")
        return summarise(*rows.source.part(index), r / r.sum(0))

    parts = row_slices(len(shares), shares.shape[1] * (len(rows.source.blur) + 1))
    return reduce(Summary.merged, map(part, parts)).blurred(rows.source.blur)


def summarise(z: Float[Array, "D N"], weight: Array, r: Float[Array, "K N"]) -> Summary:
    """The summary of rows whose responsibilities are known."""
    shares = r * weight
    origin = shares @ z.T / np.maximum(shares.sum(-1, keepdims=True), np.finfo(float).tiny)
    moments = moments_about(origin, with_ones(z), shares)
    return Summary.from_moments(moments, origin, entr(r) @ weight)


def k_means_start(rows: Rows, clusters: int, rng: np.random.Generator) -> Summary:
    labels = k_means(*rows.source.part(slice(None)), clusters, rng)
    return from_responsibilities(rows, labels[:, None] == np.arange(clusters))


def rough_start(problem: Problem, seed: int) -> Summary:
    """For the stochastic methods: the k-means start that leads highest, as k-means left it."""
    source, prior, rng = (
        problem.rows.source,
        problem.prior.components(),
        np.random.default_rng(seed),
    )
    size = len(problem.prior.concentration)
    rows = EagerRows(replace(source, table=sampled(source.table, sample_size(size, source), rng)))
    z, weight = rows.source.part(slice(None))
    # Distances by the columns, by the clusters' shape in the prior, and with outliers drawn in.
    views = [z, prior.precision_root[0].T @ z, np.tanh(z / 2)] * _ROUGH_STARTS
    labels = (k_means(view, weight, size, rng) for view in views)
    starts = [from_responsibilities(rows, k[:, None] == np.arange(size)) for k in labels]
    sample = replace(problem, rows=rows)
    best = max(
        starts, key=lambda start: float(race(sample, prior, [start], -np.inf, _SCOUTING).score)
    )
    return in_best_order(best, problem.weights(size))


def sample_size(components: int, source: Source) -> int:
    """Enough rows to give each component a shape."""
    return max(_SAMPLE_ROWS, components * (64 + 4 * len(source.blur)))


def k_means(
    z: Float[Array, "D N"], weight: Float[Array, " N"], clusters: int, rng: np.random.Generator
) -> Int[Array, " N"]:
    """Greedy k-means++ seeds, then a few of Lloyd's iterations."""
    lengths = (z * z).sum(0)

    def distances(centres: np.ndarray) -> np.ndarray:
        squares = lengths - 2 * centres @ z + (centres * centres).sum(1)[:, None]
        return np.where(squares > 1e-13 * lengths, squares, 0)

    def drawn(chance: np.ndarray, count: int) -> np.ndarray:
        mass = np.cumsum(
            chance * weight
        )  # A row of weight 3 is drawn as its three copies would be.
        return np.searchsorted(mass, mass[-1] * rng.random(count))

    seeds = list(drawn(np.ones_like(weight), 1))
    nearest = distances(z.T[seeds])[0]
    while len(seeds) < clusters and nearest.any():
        tried = drawn(nearest, 2 + int(math.log(clusters)))
        outcomes = np.minimum(nearest, distances(z.T[tried]))
        best = first_best(-outcomes @ weight)
        seeds.append(tried[best])
        nearest = outcomes[best]

    labels = first_best(-distances(z.T[seeds]))
    for _ in range(_LLOYD_ITERATIONS):
        members = (labels == np.unique(labels)[:, None]) * weight
        previous, labels = labels, first_best(-distances(members @ z.T / members.sum(1)[:, None]))
        if (labels == previous).all():
            break
    return labels


def first_best(merits: np.ndarray) -> Array:
    """`argmax(0)`, but exact ties stay ties when a change of units rounds them differently."""
    top = merits.max(0)
    return (merits >= top - 1e-9 * np.abs(top)).argmax(0)
