"""One fit of one model: scale the rows, find a start, ascend, and scale back."""

from __future__ import annotations

from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from vgmm_numpyro.api.fit import Fit
from vgmm_numpyro.api.options import NOISY_TOL, Settings, max_size
from vgmm_numpyro.data.table import Table
from vgmm_numpyro.data.ties.design_effect import Repeats, gather_repeats
from vgmm_numpyro.data.ties.resolution import gather_resolution
from vgmm_numpyro.data.units import Units
from vgmm_numpyro.errors import InputError
from vgmm_numpyro.inference.estep.backend import e_step_for, is_small
from vgmm_numpyro.inference.estep.summarised import Stream, once_if_labelled
from vgmm_numpyro.inference.optimise.ascent import ascend
from vgmm_numpyro.inference.optimise.driver import Run, run
from vgmm_numpyro.inference.optimise.problem import Problem
from vgmm_numpyro.inference.optimise.stochastic import StochasticAscent, natural_gradients
from vgmm_numpyro.inference.search import strategy
from vgmm_numpyro.inference.search.explorer import Budget, Explorer
from vgmm_numpyro.inference.search.starts import rough_start
from vgmm_numpyro.parts import compose
from vgmm_numpyro.parts.interfaces import Learning, Weights
from vgmm_numpyro.parts.model import LogJoint
from vgmm_numpyro.parts.prior import Prior
from vgmm_numpyro.parts.summary import Summary

_FEWEST_ITERATIONS_FOR_MOVES = 20


class Solution(NamedTuple):
    fit: Fit
    merit: float
    """A score that is comparable across kinds of model."""
    seconds: np.ndarray
    """At each point of `fit.elbo_trace`."""


def solve(table: Table, given: Prior, settings: Settings) -> Solution:
    """Any method but "cavi" needs a complete prior."""
    past, init, size = settings.past, settings.init, settings.size
    units = past.units if past else compose.kinds(given)[1].units(given, table, settings.dtype)
    estimated = compose.left_out(given, "estimated") | (set() if size else {"components"})
    table, prior = _allowing_for_ties(table, given, units)
    if given.design_effect is None and compose.allows_for_ties(given):
        estimated |= {"design_effect"}
    count = table.count + (past.summary.count.sum() if past else 0)
    learning = Learning(compose.left_out(given, "learned"), count, given)
    prior = compose.completed(prior, table, units)
    if isinstance(init, Fit) and (init.prior.covariance, init.prior.max_rank) == (
        given.covariance,
        given.max_rank,
    ):
        learned = init.prior.with_levels(table.levels).given()
        prior = prior.changed({name: a for name, a in learned.items() if name in learning.fields})
    table, scaled = table.in_units(units, prior.resolution), compose.in_units(prior, units)
    resizable = not given.classes and all(np.ptp(a) == 0 for a in scaled.by_component().values())
    initial = cache(
        partial(compose.initial_model, scaled.unsized() if resizable else scaled, learning)
    )
    settings = replace(settings, monitor=settings.monitor.of(f"{given.covariance} {given.tails}"))

    weights, components = initial(size or 1).parts
    if settings.method == "svi" and settings.tol is None and not weights.conjugate:
        settings = replace(settings, tol=NOISY_TOL)  # Its gradients stay noisy at the optimum.
    with e_step_for(table, components, size or 1, settings.dtype) as rows:
        e_step = Stream(rows, past) if past else once_if_labelled(rows, initial(size or 1))
        relabel = init is None and not given.classes and not (past and past.in_place)
        problem = Problem(e_step, initial, learning, relabel, size or 1, max_size(table, given))
        problem = replace(problem, resizable=resizable, blurs_ties=compose.allows_for_ties(given))
        try:
            result, scores = _optimised(problem, scaled, settings)
        except np.linalg.LinAlgError as error:
            raise InputError(
                "a covariance became singular; if x has ties or collinear columns, leave out "
                "prior.resolution or make it larger"
            ) from error
        state = result.last.state
        missed = e_step.missed(state.posterior.log_joint()) if given.missing else None

    offset = table.gather_log_jacobian() + (past.offset if past else 0)
    found = {
        n: a
        for p in state.prior.rescaled(units.outward).parts
        for n, a in p.to_prior(learning).items()
    }
    scores |= {state.size: float(state.score)}
    fit = Fit(
        prior=prior.sized(state.size).changed({name: found[name] for name in learning.fields}),
        learned=learning.fields,
        estimated=estimated,
        posterior=state.posterior.rescaled(units.outward),
        summary=state.basis.rescaled(units.outward),
        elbo=float(state.elbo + offset),
        elbo_trace=result.trace[:, 2] + offset,
        converged=result.converged,
        n_iter=int(result.last.steps),
        scores={int(k): float(score + offset) for k, score in sorted(scores.items())},
        n_rows=table.n_rows,
        columns=table.names,
        missed=missed,
        tol=settings.stopping.tol,
        dtype=settings.dtype,
    )
    cost = sum(part.cost_of_learning(state.summary, learning) for part in state.prior.parts)
    return Solution(fit, fit.scores[state.size] - cost, result.trace[:, 1])


def _allowing_for_ties(table: Table, prior: Prior, units: Units) -> tuple[Table, Prior]:
    """The discounted rows, and the prior with their design effect and resolution."""
    repeats = Repeats(prior.design_effect or 1.0)
    if prior.design_effect is None and compose.allows_for_ties(prior):
        repeats = gather_repeats(table, units)
    prior = replace(prior, design_effect=repeats.design_effect)
    table = table.discounted(repeats.design_effect)
    if "resolution" in compose.left_out(prior, "estimated"):
        prior = replace(prior, resolution=gather_resolution(table, units.step, repeats.fixed))
    return table, prior


def _optimised(
    problem: Problem, prior: Prior, settings: Settings
) -> tuple[Run[Any], dict[int, float]]:
    """The last ascent, and the best score that the search saw at each K."""

    def started() -> dict[str, Any]:
        rng = np.random.default_rng(settings.seed)
        budget = Budget.of(problem)
        explorer = Explorer(
            problem, settings.size, rng, strategy.RACE_STEPS, settings.monitor, budget
        )
        model, summary = _start(explorer, settings)
        summary = model.weights.expanded(summary)  # As a blank one is.
        return {"prior": model, "summary": summary, "scores": list(explorer.scores.items())}

    def blank() -> dict[str, Any]:
        state = problem.blank_state()
        return {"prior": state.prior, "summary": state.summary, "scores": []}

    start = settings.monitor.of("start").remembered(started, blank)
    if settings.method == "svi" or settings.batch_size:
        return _stochastic(problem, prior, start["summary"], settings), dict(start["scores"])
    # A natural-gradient step of size 1 on all the rows is a coordinate-ascent update.
    limits = settings.stopping, settings.monitor, settings.size is None
    return ascend(problem, start["prior"], start["summary"], *limits), dict(start["scores"])


def _start(explorer: Explorer, settings: Settings) -> strategy.Start:
    problem, init, size = explorer.problem, settings.init, settings.size
    table, prior = problem.table, problem.initial(size or 1)
    if settings.warm_start:
        start = settings.warm_start.rescaled(table.units.inward)
        prior = problem.prepared(settings.past.prior if settings.past else prior, start)
        return strategy.search_onward(replace(explorer, quick=settings.quick), prior, start)
    if settings.past:
        return strategy.search_onward(explorer, settings.past.prior, settings.past.summary)
    if isinstance(init, Fit):
        other = (init.posterior if init.groups == table.groups else init.ungrouped).rescaled(
            table.units.inward
        )
        density = prior.components.density_like(other.components)
        log_weights = other.weights.with_group_axis(other.weights.expected_log)
        gate = other.weights.gate() if _same_gate(prior.weights, other.weights) else None
        return prior, problem.e_step(LogJoint(log_weights, density, gate))[0]
    if init is not None:
        summary = Summary.of_all(table.processes.gather(prior.summarise(table, init)))
        return problem.prepared(prior, summary), summary
    if size is None:
        return strategy.search(explorer, moving=True)
    if settings.method == "cavi":
        # A small max_iter, or tol=0 on large data, sets the amount of work. Moves would add to it.
        tol, max_iter = settings.stopping
        moving = max_iter >= _FEWEST_ITERATIONS_FOR_MOVES and (
            tol > 0 or is_small(table, prior.components, size)
        )
        return strategy.search(
            replace(explorer, race_steps=int(min(max_iter, explorer.race_steps))), moving
        )
    if table.classes:
        return strategy.search(replace(explorer, race_steps=1), moving=False)
    return prior, rough_start(problem, size, settings.seed, settings.monitor)


def _same_gate(weights: Weights, other: Weights) -> bool:
    return type(weights) is type(other) and weights.covariates == other.covariates


def _stochastic(problem: Problem, prior: Prior, start: Summary, settings: Settings) -> Run[Any]:
    table, init, model = problem.table, settings.init, problem.initial(len(start.count))
    if settings.method == "natural" and settings.batch_size:
        optimiser = natural_gradients(table, model, start, settings.batch_size, settings.seed)
    else:
        from vgmm_numpyro.ppl.svi import svi_optimiser  # NumPyro is slow to import.

        posterior = model.updated(start)
        if isinstance(init, Fit) and init.prior.structure == prior.structure:
            posterior = init.posterior.rescaled(table.units.inward)
        optimiser = svi_optimiser(
            table, prior.sized(len(start.count)), posterior, settings.batch_size, settings.seed
        )
    algorithm = StochasticAscent(problem, model, optimiser, settings.stopping)
    result = run(algorithm, settings.stopping, settings.monitor.of("stochastic"))
    result.trace[:, 1] -= result.trace[0, 1]  # Starting is mostly compiling.
    if problem.relabel and model.exchangeable:
        state = result.last.state
        heaviest_first = problem.assessed(
            model, state.posterior.relabelled(np.argsort(-state.summary.count))
        )
        return result._replace(last=replace(result.last, state=heaviest_first))
    return result
