"""One fit with one type of covariance: scale the rows, find a start, ascend, and scale back."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from vgmm_numpyro.data.source import Source
from vgmm_numpyro.data.table import Table
from vgmm_numpyro.data.units import Units
from vgmm_numpyro.errors import InputError
from vgmm_numpyro.families.covariance import COVARIANCES
from vgmm_numpyro.families.linalg import diagonal, log_det
from vgmm_numpyro.fitted import Fitted
from vgmm_numpyro.inference.ascent import (
    DEFAULT_MAX_ITER,
    DEFAULT_TOL,
    Ascent,
    TracePoint,
    ascend,
    ascend_and_trim,
)
from vgmm_numpyro.inference.backend import hold_rows, is_small
from vgmm_numpyro.inference.checkpoint import Checkpoint
from vgmm_numpyro.inference.default_prior import completed, estimated, left_to_learn
from vgmm_numpyro.inference.labelled_rows import with_labels_in_mind
from vgmm_numpyro.inference.past import Past, RowsWithPast
from vgmm_numpyro.inference.problem import Problem
from vgmm_numpyro.inference.progress import Tick, silent
from vgmm_numpyro.inference.search import (
    RACE_ITERATIONS,
    Start,
    charged_for_repeats,
    scores_from,
    search,
    search_onward,
)
from vgmm_numpyro.inference.starts import rough_start
from vgmm_numpyro.inference.stochastic import MAX_STEPS, MINIBATCH_TOL, anneal, natural_steps
from vgmm_numpyro.inference.summarising import from_responsibilities
from vgmm_numpyro.mixture.belief import Belief
from vgmm_numpyro.mixture.prior import COMPONENT_FIELDS, Prior
from vgmm_numpyro.mixture.summary import Summary
from vgmm_numpyro.values import section

METHODS = ("cavi", "svi", "natural")
_FEWEST_ITERATIONS_FOR_MOVES = 20
_COLLAPSED = 1e-100  # a variance, in scaled units


@dataclass(frozen=True)
class Settings:
    """The checked arguments of `vg.fit`."""

    slots: int | None
    init: Fitted | np.ndarray | None
    seed: int
    method: str = "cavi"
    batch_size: int | None = None
    tol: float | None = None
    max_iter: int | None = None
    dtype: str = "float64"
    tick: Tick = silent
    checkpoint: Checkpoint = field(default_factory=Checkpoint)
    past: Past | None = None
    """Earlier rows, for `Fit.update`."""

    @property
    def stopping(self) -> tuple[float, int]:
        """`tol` and `max_iter`, or the method's defaults."""
        tol = MINIBATCH_TOL if self.batch_size else DEFAULT_TOL
        steps = MAX_STEPS if self.batch_size or self.method == "svi" else DEFAULT_MAX_ITER
        return tol if self.tol is None else self.tol, self.max_iter or steps


class Solution(NamedTuple):
    fit: Fitted
    merit: float
    """A score that is comparable across the types of covariance."""
    trace: list[TracePoint]


def solve(table: Table, given: Prior, settings: Settings) -> Solution:
    """Any method but "cavi" needs a complete prior."""
    try:
        return _solved(table, given, settings)
    except np.linalg.LinAlgError as error:
        raise InputError(
            "a covariance became singular; if x has ties or collinear columns, leave out "
            "prior.resolution or make it larger"
        ) from error


def _solved(table: Table, given: Prior, settings: Settings) -> Solution:
    past, init, common = settings.past, settings.init, COVARIANCES[given.covariance].across_columns
    units = past.units if past else Units.of(table, settings.dtype, common=common)
    count = table.count + (past.summary.count.sum() if past else 0)
    learning = left_to_learn(given, count, len(units.spread))
    prior = completed(given, units)
    prior = prior.sized(settings.slots) if settings.slots else prior
    if isinstance(init, Fitted) and init.prior.covariance == given.covariance:
        prior = prior.changed({n: a for n, a in init.prior.given().items() if n in learning.fields})
    scaled = units.checked_inward(prior)

    with hold_rows(Source.under(scaled, table, units), settings.slots or 1, settings.dtype) as held:
        rows = RowsWithPast(held, past, bool(prior.classes)) if past else with_labels_in_mind(held)
        relabel = init is None and not prior.classes
        checkpoint = settings.checkpoint.of(prior.covariance)
        problem = Problem(rows, scaled, learning, relabel, settings.tick, checkpoint=checkpoint)
        problem = problem if settings.slots else charged_for_repeats(problem)
        start = _kept_start(problem, settings)
        if settings.method == "svi" or settings.batch_size:
            ascent = _annealed(problem, start.summary, settings)
        else:  # A natural-gradient step of size 1 on all the rows is a coordinate-ascent update.
            climb = ascend if settings.slots else ascend_and_trim
            ascent = climb(problem, start.prior, start.summary, *settings.stopping)
        typical = diagonal(ascent.state.prior.components.covariance)
        if "scale" in learning.fields and typical.min() < _COLLAPSED:
            raise np.linalg.LinAlgError("the components have shrunk onto ties")
        fit = _as_fitted(problem, prior, ascent, start.scores, past.offset if past else 0)

    state, found = ascent.state, estimated(given) | (set() if settings.slots else {"components"})
    fit = replace(fit, estimated=frozenset(found), tol=settings.stopping[0], dtype=settings.dtype)
    merit = fit.scores[state.size] - learning.cost_of_scale(state.prior.components, state.summary)
    trace = [point._replace(elbo=e) for point, e in zip(ascent.trace, fit.elbo_trace, strict=True)]
    return Solution(fit, merit, trace)


def _as_fitted(
    problem: Problem, prior: Prior, ascent: Ascent, scores: dict[int, float], offset: float
) -> Fitted:
    """Back in the user's units, as `prior` is. `offset` is a constant that the ELBO left out."""
    state, source, learned = ascent.state, problem.rows.source, problem.learning.fields
    units, offset = source.units, offset + source.log_jacobian
    scores = scores | {state.size: float(state.score)}
    return Fitted(
        prior=_with_learned(prior.sized(state.size), units.outward_belief(state.prior), learned),
        learned=learned,
        posterior=units.outward_belief(state.posterior),
        summary=units.outward_summary(state.basis),
        elbo=ascent.trace[-1].elbo + offset,
        elbo_trace=np.array([point.elbo for point in ascent.trace]) + offset,
        converged=ascent.converged,
        n_iter=ascent.trace[-1].steps,
        scores={size: score + offset for size, score in sorted(scores.items())},
        n_rows=source.table.n_rows,
        columns=source.table.names,
        missed=problem.rows.missed(state.posterior.log_rho()) if prior.missing else None,
    )


def _with_learned(prior: Prior, belief: Belief, fields: frozenset[str]) -> Prior:
    learned = {name: getattr(belief.components, name)[0] for name in COMPONENT_FIELDS}
    if belief.group_means is not None:
        learned["group_precision"] = belief.group_means.precision[0, 0]
    if "weights" in prior.vary:
        base = belief.weights.mean[0] if "group_base" in fields else prior.group_base
        gamma = belief.weights.concentration.sum() / base.sum()
        learned |= {"group_base": base, "group_concentration": gamma}
    return replace(prior, **{name: learned[name] for name in fields})


def _annealed(problem: Problem, start: Summary, settings: Settings) -> Ascent:
    source, prior, init = problem.rows.source, problem.prior, settings.init
    if settings.method == "natural" and settings.batch_size:
        stepper = natural_steps(problem, start, settings.batch_size, settings.seed)
    else:
        from vgmm_numpyro.ppl.svi import svi_steps

        posterior = prior.belief().updated(start)
        if isinstance(init, Fitted) and init.prior.form == prior.form:
            posterior = source.units.inward_belief(init.posterior)
        stepper = svi_steps(source, prior, posterior, settings.batch_size, settings.seed)
    ascent = anneal(problem, stepper, *settings.stopping)
    if init is None and prior.exchangeable:
        heaviest_first = ascent.state.posterior.reordered(np.argsort(-ascent.state.summary.count))
        return replace(ascent, state=problem.assessed(ascent.state.prior, heaviest_first))
    return ascent


def _kept_start(problem: Problem, settings: Settings) -> Start:
    checkpoint = problem.checkpoint.of("start")
    if saved := checkpoint.saved:
        prior, summary = problem.kept_prior(saved), section(saved, "summary")
        return Start(prior, Summary(**summary), scores_from(saved))
    start = _start(problem, settings)
    checkpoint.keep(prior=start.prior, summary=start.summary, scores=list(start.scores.items()))
    return start


def _start(problem: Problem, settings: Settings) -> Start:
    init, rows, prior = settings.init, problem.rows, problem.first_prior(settings.slots or 1)
    if settings.past:
        return search_onward(problem, settings.slots, settings.past)
    if isinstance(init, Fitted):
        posterior = init.posterior if init.prior.groups == problem.prior.groups else init.ungrouped
        log_rho = rows.source.units.inward_belief(posterior).log_rho()
        if rows.source.diagonal and posterior.components.structure.correlated:
            variances = diagonal(posterior.components.covariance) / rows.source.units.spread**2
            root = variances[..., None] ** -0.5 * np.eye(variances.shape[1])
            peak = log_rho.peak + (log_det(root) - log_det(log_rho.root)) / 2
            log_rho = replace(log_rho, peak=peak, root=root)
        return Start(prior, rows.sweep(log_rho)[0], {})
    if init is not None:
        summary = from_responsibilities(rows.source, init)
        return Start(problem.settled(prior, summary), summary, {})
    if settings.method != "cavi" and problem.prior.classes:
        return search(problem, settings.slots, settings.seed, 1, moving=False)
    if settings.method != "cavi":
        return Start(prior, rough_start(problem, settings.seed), {})
    if settings.slots is None:
        return search(problem, None, settings.seed, RACE_ITERATIONS, moving=True)
    # A small max_iter, or tol=0 on large data, sets the amount of work. Moves would add to it.
    tol, max_iter = settings.stopping
    rationed = tol == 0 and not is_small(rows.source.table, settings.slots)
    moving = max_iter >= _FEWEST_ITERATIONS_FOR_MOVES and not rationed
    iterations = min(max_iter, RACE_ITERATIONS)
    return search(problem, settings.slots, settings.seed, iterations, moving)
