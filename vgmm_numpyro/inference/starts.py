"""Where the ascent begins."""

from __future__ import annotations

import math
from functools import reduce

import numpy as np
from jaxtyping import Float, Int
from scipy.special import entr

from vgmm_numpyro.arrays import Array
from vgmm_numpyro.data.table import Table, row_slices
from vgmm_numpyro.data.units import Units
from vgmm_numpyro.inference.ascent import ascend
from vgmm_numpyro.inference.kernels import moments_about
from vgmm_numpyro.inference.progress import Tick
from vgmm_numpyro.inference.rows import EagerRows, with_ones
from vgmm_numpyro.mixture.belief import Belief
from vgmm_numpyro.mixture.summary import Summary
from vgmm_numpyro.values import map_arrays, take

_SAMPLE_ROWS = 2048
_SAMPLE_ROWS_PER_COMPONENT = 64
_MOST_RESTARTS = 10
_RESTART_WORK = 2e7  # N * K * (D + 8)^2 that all the restarts may cost in an iteration
_RESTART_ITERATIONS = 30
_RESTART_TOL = 1e-4
_LLOYD_ITERATIONS = 8


def from_responsibilities(table: Table, units: Units, shares: Float[Array, "N K"]) -> Summary:
    parts = row_slices(len(shares), shares.shape[1] * (table.values.shape[1] + 1))
    blocks = ((units.scaled(table.values[p]), np.ascontiguousarray(shares[p].T)) for p in parts)
    return reduce(Summary.merged, (summarise(z, r / r.sum(0)) for z, r in blocks))


def summarise(z: Float[Array, "D N"], shares: Float[Array, "K N"]) -> Summary:
    """The summary of rows whose responsibilities are known."""
    origin = shares @ z.T / np.maximum(shares.sum(-1, keepdims=True), np.finfo(float).tiny)
    moments = moments_about(origin, with_ones(z), shares)
    return Summary.from_moments(moments, origin, entr(shares).sum(-1))


def best_of_restarts(
    table: Table, units: Units, prior: Belief, seed: int, max_iter: int, tick: Tick
) -> Summary:
    """Race several k-means starts for a few iterations, on a sample if the rows are many."""
    rng = np.random.default_rng(seed)
    components, n_rows = len(prior.weights.concentration), len(table.values)
    size = min(n_rows, max(_SAMPLE_ROWS, _SAMPLE_ROWS_PER_COMPONENT * components))
    x = table.values[rng.choice(n_rows, size, replace=False)] if size < n_rows else table.values
    sample, z = Table(x, None), units.scaled(x)
    affordable = int(_RESTART_WORK / (size * components * (len(z) + 8) ** 2))
    restarts = 1 if components == 1 else min(max(affordable, 1), _MOST_RESTARTS)
    labels = (k_means(z, components, rng) for _ in range(restarts))
    starts = [from_responsibilities(sample, units, k[:, None] == range(components)) for k in labels]
    best = starts[0]
    if restarts > 1:
        batch = map_arrays(lambda *arrays: np.stack(arrays), *starts)
        steps = min(max_iter, _RESTART_ITERATIONS)
        race = ascend(
            EagerRows(z), prior, batch, tol=_RESTART_TOL, max_iter=steps, relabel=True, tick=tick
        )
        best = take(race.state.summary, race.state.elbo.argmax())
    grow = n_rows / size
    return Summary(best.count * grow, best.mean, best.scatter * grow, best.entropy * grow)


def k_means(z: Float[Array, "D N"], clusters: int, rng: np.random.Generator) -> Int[Array, " N"]:
    """Greedy k-means++ seeds, then a few of Lloyd's iterations."""
    lengths = (z * z).sum(0)

    def distances(centres: np.ndarray) -> np.ndarray:
        return np.maximum(lengths - 2 * centres @ z + (centres * centres).sum(1)[:, None], 0)

    seeds = [int(rng.integers(len(lengths)))]
    nearest = distances(z.T[seeds])[0]
    while len(seeds) < clusters and nearest.any():
        mass = np.cumsum(nearest)
        tried = np.searchsorted(mass, mass[-1] * rng.random(2 + int(math.log(clusters))))
        outcomes = np.minimum(nearest, distances(z.T[tried]))
        best = outcomes.sum(1).argmin()
        seeds.append(int(tried[best]))
        nearest = outcomes[best]

    labels = distances(z.T[seeds]).argmin(0)
    for _ in range(_LLOYD_ITERATIONS):
        members = labels == np.unique(labels)[:, None]
        previous, labels = labels, distances(members @ z.T / members.sum(1)[:, None]).argmin(0)
        if (labels == previous).all():
            break
    return labels
