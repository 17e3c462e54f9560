"""The summary of rows whose responsibilities are known, which needs no posterior."""

from __future__ import annotations

from dataclasses import replace
from functools import reduce

import numpy as np
from jaxtyping import Float
from scipy.special import entr

from vgmm_numpyro.arrays import Array
from vgmm_numpyro.data.source import Source
from vgmm_numpyro.data.table import row_slices
from vgmm_numpyro.families.linalg import TINY, with_ones
from vgmm_numpyro.inference.kernels import second_moments
from vgmm_numpyro.inference.rows import add_by_group
from vgmm_numpyro.mixture.summary import Summary


def from_responsibilities(source: Source, shares: Float[Array, "N K"]) -> Summary:
    """A row with no shares is left out."""
    table, (n_rows, components), lifted = source.table, shares.shape, len(source.blur) + 1
    by_group = np.zeros((components, table.n_groups, lifted))

    def part(index: slice) -> Summary:
        r = np.array(shares[index].T, dtype=np.float64, order="C")
        r /= r.sum(0) + TINY
        z, weight = source.part(index)
        summary = summarise(z, weight, r)
        if table.group is not None:
            order = table.group[index].argsort()
            y = with_ones(np.where(np.isnan(z), summary.mean[..., None], z))
            add_by_group(
                by_group, (y * (r * weight)[:, None]).mT[:, order], table.group[index][order]
            )
        return summary

    summary = reduce(Summary.merged, map(part, row_slices(n_rows, components * lifted)))
    if table.group is not None:
        summary = summary.with_group_sums(by_group, 0 * summary.mean)
    return reduce(Summary.merged, table.from_all(summary)).blurred(source.blur)


def summarise(z: Float[Array, "D N"], weight: Array, r: Float[Array, "K N"]) -> Summary:
    """A gap gets its component's mean and variance in that column, as a start."""
    shares, seen = r * weight, ~np.isnan(z)
    z, known = np.nan_to_num(z), shares @ seen.T
    origin = shares @ z.T / (known + TINY)
    y = with_ones((z - origin[..., None]) * seen)
    summary = Summary.from_moments(second_moments(y, shares), origin, entr(r) @ weight)
    if seen.all():
        return summary
    unseen, identity = shares @ ~seen.T, np.eye(len(z))
    variance = (summary.scatter.diagonal(0, 1, 2) + 1) / (known + 1)
    return replace(summary, scatter=summary.scatter + (unseen * variance)[..., None] * identity)
