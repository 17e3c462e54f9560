"""One fit with one type of covariance: scale the rows, find a start, ascend, and scale back."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from vgmm_numpyro.data.source import Source
from vgmm_numpyro.data.table import Table
from vgmm_numpyro.data.units import Units
from vgmm_numpyro.families.covariance import COVARIANCES
from vgmm_numpyro.families.gauss_wishart import GaussWishart
from vgmm_numpyro.inference.ascent import DEFAULT_MAX_ITER, DEFAULT_TOL, Ascent, Progress, ascend
from vgmm_numpyro.inference.backend import hold_rows
from vgmm_numpyro.inference.default_prior import completed, left_to_learn
from vgmm_numpyro.inference.problem import Problem
from vgmm_numpyro.inference.progress import Tick
from vgmm_numpyro.inference.rows import EagerRows
from vgmm_numpyro.inference.search import RACE_ITERATIONS, charged_for_repeats, search
from vgmm_numpyro.inference.starts import from_responsibilities, rough_start
from vgmm_numpyro.inference.stochastic import MAX_STEPS, MINIBATCH_TOL, anneal, natural_steps
from vgmm_numpyro.mixture.prior import Prior
from vgmm_numpyro.mixture.summary import Summary
from vgmm_numpyro.result import Fit
from vgmm_numpyro.values import take

METHODS = ("cavi", "svi", "natural")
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
    method: str = "cavi"
    batch_size: int | None = None


class Solution(NamedTuple):
    fit: Fit
    merit: float
    """A score that is comparable across the types of covariance."""
    trace: list[Progress]


def stopping_defaults(method: str, batch_size: int | None) -> tuple[float, int]:
    """`tol` and `max_iter`."""
    if batch_size:
        return MINIBATCH_TOL, MAX_STEPS
    return DEFAULT_TOL, MAX_STEPS if method == "svi" else DEFAULT_MAX_ITER


def solve(table: Table, given: Prior, settings: Settings) -> Solution:
    """Any method but "cavi" needs a complete prior."""
    units = Units.of(table, settings.dtype, common=COVARIANCES[given.covariance].across_columns)
    prior, learning = completed(given, units), left_to_learn(given, table)
    if settings.slots:
        prior = replace(prior, concentration=np.full(settings.slots, prior.concentration))
    init = settings.init
    if isinstance(init, Fit) and init.prior.covariance == given.covariance:
        prior = replace(prior, **{name: getattr(init.prior, name) for name in learning.fields})
    scaled = units.checked_inward(prior)
    with hold_rows(Source(table, units, scaled.blur), settings.slots or 1, settings.dtype) as rows:
        problem = Problem(rows, scaled, learning, init is None, settings.tick)
        if settings.slots is None:
            problem = charged_for_repeats(problem)
        start_prior, start, scores = _start(problem, settings)
        if settings.method == "svi" or settings.batch_size:
            ascent = _annealed(problem, start, settings)
        else:  # A natural-gradient step of size 1 on all the rows is a coordinate-ascent update.
            ascent = ascend(problem, start_prior, start, settings.tol, settings.max_iter)

    state, jacobian = ascent.state, rows.count * units.log_jacobian
    learned = units.outward(state.prior)
    prior = replace(prior, **{name: getattr(learned, name)[0] for name in learning.fields})
    scores[state.size] = float(state.score)
    trace = [point._replace(elbo=point.elbo + jacobian) for point in ascent.trace]
    fit = Fit(
        prior=replace(prior, concentration=np.full(state.size, prior.concentration)),
        learned=learning.fields,
        posterior=replace(state.posterior, components=units.outward(state.posterior.components)),
        counts=state.counts,
        elbo=trace[-1].elbo,
        elbo_trace=np.array([point.elbo for point in trace]),
        converged=ascent.converged,
        n_iter=trace[-1].steps,
        scores={size: score + jacobian for size, score in sorted(scores.items())},
        n_rows=len(table.values),
        columns=table.names,
        tol=settings.tol,
        dtype=settings.dtype,
    )
    merit = fit.scores[state.size] - learning.cost_of_scale(state.prior, state.summary)
    return Solution(fit, merit, trace)


def _annealed(problem: Problem, start: Summary, settings: Settings) -> Ascent:
    source, prior, init = problem.rows.source, problem.prior, settings.init
    if settings.method == "natural" and settings.batch_size:
        advance = natural_steps(problem, start, settings.batch_size, settings.seed)
    else:
        from vgmm_numpyro.ppl.svi import svi_steps

        posterior = prior.belief().updated(start)
        if isinstance(init, Fit) and (init.prior.covariance, init.prior.process) == (
            prior.covariance,
            prior.process,
        ):
            posterior = source.units.inward_posterior(init.posterior)
        advance = svi_steps(source, prior, posterior, settings.batch_size, settings.seed)
    ascent = anneal(problem, advance, settings.tol, settings.max_iter)
    if init is None and prior.exchangeable:
        heaviest_first = take(ascent.state.posterior, np.argsort(-ascent.state.counts))
        return replace(ascent, state=problem.assessed(ascent.state.prior, heaviest_first))
    return ascent


def _start(problem: Problem, settings: Settings) -> tuple[GaussWishart, Summary, dict[int, float]]:
    init, rows, prior = settings.init, problem.rows, problem.prior.components()
    if isinstance(init, Fit):
        posterior = rows.source.units.inward_posterior(init.posterior)
        return prior, rows.sweep(posterior.log_rho())[0], {}
    if init is not None:
        summary = from_responsibilities(rows, init)
        return problem.settled(prior, summary), summary, {}
    if settings.method != "cavi":
        return prior, rough_start(problem, settings.seed), {}
    if settings.slots is None:
        return search(problem, None, settings.seed, RACE_ITERATIONS, moving=True)
    # A small max_iter, or tol=0 on large data, sets the amount of work. Moves would add to it.
    rationed = settings.tol == 0 and not isinstance(rows, EagerRows)
    moving = settings.max_iter >= _FEWEST_ITERATIONS_FOR_MOVES and not rationed
    iterations = min(settings.max_iter, RACE_ITERATIONS)
    return search(problem, settings.slots, settings.seed, iterations, moving)
