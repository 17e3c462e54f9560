"""Which component goes in which slot."""

from __future__ import annotations

import numpy as np
from jaxtyping import Int

from vgmm_numpyro.arrays import Array
from vgmm_numpyro.families.dirichlet import Dirichlet
from vgmm_numpyro.mixture.belief import Weights, counts_for
from vgmm_numpyro.mixture.summary import Summary
from vgmm_numpyro.values import reordered


def best_order(summary: Summary, prior: Weights, harmless: bool) -> Int[Array, "*batch K"] | None:
    """Sizes in the order of alpha_0, which maximises the bound. Among equals, heaviest first.

    It is None if nothing moves. `harmless` promises that no order lowers the bound.
    """
    unmoved = np.arange(summary.count.shape[-1])
    rank = (-prior.concentration.ravel()).argsort(kind="stable").argsort()
    # Equal counts go by their means, so that the order of the rows does not matter.
    count = summary.count.round(9)
    order = np.lexsort([summary.mean.sum(-1) * (count > 0), -count], axis=-1)[..., rank]
    if (order == unmoved).all():
        return None
    if harmless or isinstance(prior, Dirichlet):
        return order
    # The last stick can suit a heavy component, and so can a small base if one group fills it.
    after, before = (
        prior.updated(counts_for(prior, each)).log_normaliser
        for each in (reordered(summary, order), summary)
    )
    return np.where((after >= before - 1e-12 * np.abs(before))[..., None], order, unmoved)
