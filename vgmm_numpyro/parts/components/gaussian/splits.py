"""Proposals to split a Gaussian component in two."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from vgmm_numpyro.data.table import ERRORS, Table
from vgmm_numpyro.parts.components.bisection import bisections, spikes
from vgmm_numpyro.parts.interfaces import Splits
from vgmm_numpyro.parts.summary import Summary
from vgmm_numpyro.support.arrays import Array, Float
from vgmm_numpyro.support.values import take

if TYPE_CHECKING:
    from vgmm_numpyro.parts.components.gaussian.components import GaussianComponents


def gaussian_splits(
    posterior: GaussianComponents,
    prior: GaussianComponents,
    summary: Summary,
    k: int,
    own: Table,
    rng: np.random.Generator,
) -> list[Splits]:
    """Each view of the rows has its own ranking."""
    found, alone = [], take(posterior, [k])
    for x, shifts, cuts in cuts_by_view(posterior, prior, k, own, rng):
        if cuts:
            judged = alone.halves(Table(x.T, None, own.weights, noise=own.noise), cuts)
            spread = _over_groups(judged, summary.group_count[k], shifts) if own.groups else judged
            found.append(Splits(judged, spread))
    return found


def cuts_by_view(
    posterior: GaussianComponents,
    prior: GaussianComponents,
    k: int,
    own: Table,
    rng: np.random.Generator,
) -> list[tuple[Float[Array, "D N"], Float[Array, "G D"], list[Array]]]:
    """The rows as they are, and if the means vary, less their groups' shifts, with their cuts."""
    rows = own.rows()
    x, roots = rows.x, (posterior.precision_root[k], prior.precision_root[0])
    if rows.gaps is not None or np.any(rows.extras.get(ERRORS, 0)):
        density = take(posterior, [k]).gaussian_density()
        residuals, [departures] = density.completions(rows._replace(noise=None), 1, rng)
        x = (density.centres(rows.group) + residuals + departures)[0]
    views = [(x, np.zeros((len(own.groups), len(x))))]
    if posterior.group_means:  # The groups' shifts may hide a gap, or be one.
        shifts = take(posterior, [k]).gaussian_density().group_centre[0]
        views.append((x - shifts[rows.group].T, shifts))
    found = [(x, shifts, bisections(x, own.weights, *roots, own.noise)) for x, shifts in views]
    # A spike promises little until the prior has adapted to it, so it is ranked apart.
    return [*found, (*views[0], spikes(x, own.weights))]


def _over_groups(halves: Summary, sizes: Array, shifts: Float[Array, "G D"]) -> Summary:
    """Guess that each group has the halves in the same proportions, and moves both alike."""
    rows, shares = halves.statistics, sizes / sizes.sum()
    between = rows.scatter_of(shares, shifts - shares @ shifts)
    statistics = replace(
        rows,
        mean=rows.mean + shares @ shifts,
        scatter=rows.scatter + between * rows.weight[..., None, None],
        group_weight=rows.weight[..., None] * shares,
        group_mean=rows.mean[..., None, :] + shifts,
    )
    return replace(halves, statistics=statistics, group_count=halves.count[..., None] * shares)
