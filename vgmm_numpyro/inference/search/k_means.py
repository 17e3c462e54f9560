"""k-means, for starts."""

from __future__ import annotations

import math

import numpy as np

from vgmm_numpyro.support.arrays import Array, Float, Int

_LLOYD_ITERATIONS = 8


def k_means(
    z: Float[Array, "D N"], weight: Float[Array, " N"], clusters: int, rng: np.random.Generator
) -> Int[Array, " N"]:
    """Greedy k-means++ seeds, then a few of Lloyd's iterations. Gaps stand at the centre."""
    z = np.nan_to_num(z)
    lengths = (z * z).sum(0)

    def distances(centres: np.ndarray) -> np.ndarray:
        squares = lengths - 2 * centres @ z + (centres * centres).sum(1)[:, None]
        return np.where(squares > 1e-13 * lengths, squares, 0)

    def drawn(chance: np.ndarray, count: int) -> np.ndarray:
        # A row of weight 3 is drawn as its three copies would be.
        mass = np.cumsum(chance * weight)
        return np.searchsorted(mass, mass[-1] * rng.random(count))

    seeds = list(drawn(np.ones_like(weight), 1))
    nearest = distances(z.T[seeds])[0]
    while len(seeds) < clusters and nearest.any():
        tried = drawn(nearest, 2 + int(math.log(clusters)))
        outcomes = np.minimum(nearest, distances(z.T[tried]))
        best = _first_best(-outcomes @ weight)
        seeds.append(tried[best])
        nearest = outcomes[best]

    labels = _first_best(-distances(z.T[seeds]))
    for _ in range(_LLOYD_ITERATIONS):
        members = (labels == np.unique(labels)[:, None]) * weight
        previous, labels = labels, _first_best(-distances(members @ z.T / members.sum(1)[:, None]))
        if (labels == previous).all():
            break
    return labels


def _first_best(merits: np.ndarray) -> Array:
    """`argmax(0)`, but exact ties stay ties when a change of units rounds them differently."""
    top = merits.max(0)
    return (merits >= top - 1e-9 * np.abs(top)).argmax(0)
