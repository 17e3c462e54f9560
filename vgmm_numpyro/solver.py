"""One fit with one type of covariance: scale the rows, find a start, ascend, and scale back."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from vgmm_numpyro.data.source import Source
from vgmm_numpyro.data.table import Table
from vgmm_numpyro.data.units import Units
from vgmm_numpyro.families.covariance import COVARIANCES
from vgmm_numpyro.families.gauss_wishart import GaussWishart
from vgmm_numpyro.inference.ascent import ascend
from vgmm_numpyro.inference.backend import hold_rows
from vgmm_numpyro.inference.default_prior import completed, component_cost, left_to_learn
from vgmm_numpyro.inference.problem import Problem
from vgmm_numpyro.inference.progress import Tick
from vgmm_numpyro.inference.rows import EagerRows
from vgmm_numpyro.inference.search import RACE_ITERATIONS, search
from vgmm_numpyro.inference.starts import from_responsibilities
from vgmm_numpyro.mixture.prior import Prior
from vgmm_numpyro.mixture.summary import Summary
from vgmm_numpyro.result import Fit

_FEWEST_ITERATIONS_FOR_MOVES = 20


@dataclass(frozen=True)
class Settings:
    """The checked arguments of `vg.fit`."""

    slots: int | None
    init: Fit | np.ndarray | None
    tol: float
    max_iter: int
    seed: int
    dtype: str
    tick: Tick


def solve(table: Table, given: Prior, settings: Settings) -> tuple[Fit, float]:
    """The fit, and a score that is comparable across the types of covariance."""
    units = Units.of(table, settings.dtype, common=COVARIANCES[given.covariance].across_columns)
    prior, learning = completed(given, units), left_to_learn(given, table)
    init = settings.init
    if isinstance(init, Fit) and init.prior.covariance == given.covariance:
        prior = replace(prior, **{name: getattr(init.prior, name) for name in learning.fields})
    scaled = units.checked_inward(prior)
    with hold_rows(Source(table, units, scaled.blur), settings.slots or 1, settings.dtype) as rows:
        problem = Problem(rows, scaled, learning, init is None, settings.tick)
        if settings.slots is None:
            problem = replace(problem, component_cost=component_cost(table, units))
        start_prior, start, scores = _start(problem, settings)
        ascent = ascend(problem, start_prior, start, settings.tol, settings.max_iter)

    state, jacobian = ascent.state, rows.count * units.log_jacobian
    learned = units.outward(state.prior)
    prior = replace(prior, **{name: getattr(learned, name)[0] for name in learning.fields})
    scores[state.size] = float(state.score)
    fit = Fit(
        prior=replace(prior, concentration=np.full(state.size, prior.concentration)),
        posterior=replace(state.posterior, components=units.outward(state.posterior.components)),
        counts=state.counts,
        elbo=ascent.trace[-1] + jacobian,
        elbo_trace=np.array(ascent.trace) + jacobian,
        converged=ascent.converged,
        scores={size: score + jacobian for size, score in sorted(scores.items())},
        n_rows=len(table.values),
        columns=table.names,
        tol=settings.tol,
        dtype=settings.dtype,
    )
    return fit, fit.scores[state.size] - learning.cost_of_scale(state.prior, state.summary)


def _start(problem: Problem, settings: Settings) -> tuple[GaussWishart, Summary, dict[int, float]]:
    init, rows, prior = settings.init, problem.rows, problem.prior.components()
    if isinstance(init, Fit):
        components = rows.source.units.inward(init.posterior.components)
        return prior, rows.sweep(replace(init.posterior, components=components).log_rho())[0], {}
    if init is not None:
        summary = from_responsibilities(rows, init)
        return problem.settled(prior, summary), summary, {}
    if settings.slots is None:
        return search(problem, None, settings.seed, RACE_ITERATIONS, moving=True)
    # A small max_iter, or tol=0 on large data, sets the amount of work. Moves would add to it.
    rationed = settings.tol == 0 and not isinstance(rows, EagerRows)
    moving = settings.max_iter >= _FEWEST_ITERATIONS_FOR_MOVES and not rationed
    iterations = min(settings.max_iter, RACE_ITERATIONS)
    return search(problem, settings.slots, settings.seed, iterations, moving)
