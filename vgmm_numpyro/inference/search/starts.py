"""Summaries to start an ascent from, made of a few rows."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from vgmm_numpyro.data.sampling import gather_sample
from vgmm_numpyro.data.table import UNKNOWN, Table, class_numbers, row_slices
from vgmm_numpyro.inference.estep.backend import EagerEStep
from vgmm_numpyro.inference.optimise.driver import Monitor, Stopping
from vgmm_numpyro.inference.optimise.problem import Problem
from vgmm_numpyro.inference.optimise.race import RACE_TOL, race
from vgmm_numpyro.inference.search.k_means import k_means
from vgmm_numpyro.parts.model import Model
from vgmm_numpyro.parts.summary import Summary
from vgmm_numpyro.support.softmax import softmax

_SAMPLE_ROWS = 2048
_ROUGH_STARTS, _SCOUTING = 6, Stopping(RACE_TOL, 20)


def sample_size(size: int, table: Table) -> int:
    """Enough rows to give each component a shape."""
    return max(_SAMPLE_ROWS, size * (64 + 4 * table.n_columns))


def from_k_means(
    prior: Model, table: Table, view: np.ndarray, size: int, rng: np.random.Generator
) -> Summary:
    """`view` holds the rows as k-means should see them."""
    return prior.summarise(
        table, k_means(view, table.copies, size, rng)[:, None] == np.arange(size)
    )


def rough_start(problem: Problem, size: int, seed: int, monitor: Monitor) -> Summary:
    """For the stochastic methods: the k-means start that leads highest, as k-means left it."""
    prior, rng = problem.initial(size), np.random.default_rng(seed)
    table = gather_sample(problem.table, sample_size(size, problem.table), rng)
    views = prior.components.views(table, thorough=True) * _ROUGH_STARTS
    starts = [from_k_means(prior, table, view, size, rng) for view in views]
    sample = replace(problem, e_step=EagerEStep(table))
    scores = [
        race(sample, prior, [start], -np.inf, _SCOUTING, monitor).state.score for start in starts
    ]
    return problem.in_best_order(prior, starts[np.argmax(scores)])[1]


def from_labels(prior: Model, table: Table, rng: np.random.Generator) -> Summary:
    """Each class's rows, shared among its components. The others start only the free ones."""
    owner, chosen = class_numbers(table.classes), np.full(len(table.label), -1)
    for label in [*np.unique(owner[owner != UNKNOWN]), UNKNOWN]:
        rows, places = np.flatnonzero(table.label == label), np.flatnonzero(owner == label)
        if len(rows) and len(places):
            own = table.picked(rows)
            chosen[rows] = places[
                k_means(own.scaled(), own.copies, len(places), rng) if len(places) > 1 else 0
            ]
    return prior.summarise(table, chosen[:, None] == np.arange(len(owner)))


def matched_to_labels(table: Table, prior: Model, summary: Summary) -> Summary:
    """A summary that was found without the labels, in the order that best agrees with them."""
    from scipy.optimize import linear_sum_assignment  # Slow to import.

    joint, known = prior.updated(summary).log_joint(), np.flatnonzero(table.label != UNKNOWN)
    agreement = np.zeros((len(summary.count),) * 2)
    for part in row_slices(len(known), summary.mean.size):
        rows = table.picked(known[part]).rows()
        agreement += rows.allowed @ softmax(joint(rows._replace(allowed=None))).T
    return summary.reordered(linear_sum_assignment(agreement, maximize=True)[1])
