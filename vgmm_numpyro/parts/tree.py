"""A tree over the components, which can be cut into any number of clusters."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vgmm_numpyro.data.arguments import whole_number
from vgmm_numpyro.errors import InputError
from vgmm_numpyro.support.arrays import Array, Bool, Float, Int


@dataclass(frozen=True)
class Tree:
    """Its leaves are the active components. The default clusters are one of its cuts."""

    leaves: Int[Array, " K"]
    counts: Float[Array, " K"]
    distances: Float[Array, "K K"]
    default: Int[Array, " K"]
    """A number that the leaves of one default cluster share."""
    peaks: Float[Array, " K"]
    """How high each leaf's density rises."""
    covers: Bool[Array, "K K"]
    """Whether the row's leaf lies low and wide about the centre of the column's."""

    @cached_property
    def joins(self) -> list[tuple[int, int]]:
        """From the leaves up. A branch goes by its first leaf, and the second joins the first.

        The cheapest join is next: the distance between the branches' nearest leaves, weighted by
        their rows as in Ward's method. Each default cluster is whole before any joins another.
        """
        counts, nearest = self.counts.copy(), self.distances.copy()
        within = np.equal.outer(self.default, self.default)
        left, joins = np.triu(np.ones_like(within), 1), []
        while left.any():
            firsts, seconds = np.nonzero(left & within if (left & within).any() else left)
            costs = nearest[firsts, seconds] / (1 / counts[firsts] + 1 / counts[seconds])
            first, second = firsts[best := costs.argmin()], seconds[best]
            nearest[first] = nearest[:, first] = np.minimum(nearest[first], nearest[second])
            counts[first] += counts[second]
            left[second] = left[:, second] = False
            joins.append((int(first), int(second)))
        return joins

    def cut(self, n: int | None = None) -> dict[int, int]:
        """The cluster of each component, heaviest first. A halo over several belongs to none."""
        if n is not None and whole_number("the number of clusters", n, 1) > len(self.leaves):
            raise InputError(
                f"{n} clusters need as many components, but the fit has {len(self.leaves)}; "
                "ask for fewer clusters, or give the number of components"
            )
        branch = self.default if n is None else np.arange(len(self.leaves))
        for first, second in [] if n is None else self.joins[: len(self.leaves) - n]:
            branch[branch == second] = first
        # A cluster's summit is its highest leaf. Any other that covers two summits is a halo.
        by_height = np.argsort(-self.peaks, kind="stable")
        _, highest, cluster = np.unique(branch[by_height], return_index=True, return_inverse=True)
        summits, cluster = by_height[highest], cluster[by_height.argsort()]
        member = self.covers[:, summits].sum(1) < 2
        member[summits] = True
        # Clusters are ranked by their members alone, as they are printed.
        rank = np.argsort(-np.bincount(cluster, self.counts * member).round(6), kind="stable")
        pairs = zip(self.leaves[member], rank.argsort()[cluster[member]], strict=True)
        return {int(leaf): int(number) for leaf, number in pairs}
