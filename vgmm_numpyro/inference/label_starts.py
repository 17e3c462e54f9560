"""Starts for a fit with labels, whose slots belong to classes and so make no moves."""

from __future__ import annotations

import numpy as np
from scipy.optimize import linear_sum_assignment

from vgmm_numpyro.data.source import Source
from vgmm_numpyro.data.table import row_slices
from vgmm_numpyro.families.softmax import softmax
from vgmm_numpyro.inference.k_means import k_means
from vgmm_numpyro.inference.summarising import from_responsibilities
from vgmm_numpyro.mixture.belief import Belief
from vgmm_numpyro.mixture.labels import allowed, unlabelled
from vgmm_numpyro.mixture.summary import Summary
from vgmm_numpyro.values import take


def from_labels(source: Source, size: int, taken: int, rng: np.random.Generator) -> Summary:
    """Each class's rows, shared among its slots. The others start only the slots past `taken`."""
    slots = source.table.slots
    firsts = np.where(unlabelled(slots), taken, slots[:, 0])
    chosen = np.full(len(slots), -1)
    for first in np.unique(firsts[firsts < size]):
        rows = np.flatnonzero(firsts == first)
        room = min(slots[rows[0], 1], size) - first
        chosen[rows] = first + (k_means(*source.part(rows), room, rng) if room > 1 else 0)
    return from_responsibilities(source, chosen[:, None] == np.arange(size))


def matched(source: Source, prior: Belief, summary: Summary) -> Summary:
    """A summary that was found without the labels, in the order that best agrees with them."""
    table, size = source.table, len(summary.count)
    log_rho, known = prior.updated(summary).log_rho(), np.flatnonzero(~unlabelled(table.slots))
    agreement = np.zeros((size, size))
    for part in row_slices(len(known), summary.mean.size):
        shares = softmax(source.unlabelled().logits(log_rho, known[part]))
        agreement += allowed(table.slots[known[part]], size) @ shares.T
    return take(summary, linear_sum_assignment(agreement, maximize=True)[1])
