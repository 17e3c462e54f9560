"""Which component goes in which slot."""

from __future__ import annotations

import numpy as np

from vgmm_numpyro.families.dirichlet import Dirichlet
from vgmm_numpyro.mixture.belief import Weights
from vgmm_numpyro.mixture.summary import Summary
from vgmm_numpyro.values import map_arrays


def in_best_order(summary: Summary, prior: Weights) -> Summary:
    """Sizes in the order of alpha_0, which maximises the bound. Among equals, heaviest first."""
    count, unmoved = summary.count, np.arange(summary.count.shape[-1])
    rank = (-prior.concentration).argsort(kind="stable").argsort()
    order = (-count).argsort(axis=-1, kind="stable")[..., rank]
    if (order == unmoved).all():
        return summary
    if not isinstance(prior, Dirichlet):
        # The last stick takes all that is left, and for alpha > 1 a heavy component suits it.
        after, before = (
            prior.updated(c).log_normaliser for c in (np.take_along_axis(count, order, -1), count)
        )
        order = np.where((after >= before - 1e-12 * np.abs(before))[..., None], order, unmoved)
    index = (*np.indices(order.shape, sparse=True)[:-1], order)
    return map_arrays(lambda array: array[index], summary)
