"""Where the search starts its climbs, and on which rows."""

from __future__ import annotations

import itertools
import math
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from vgmm_numpyro.data.replication import gather_replication
from vgmm_numpyro.data.sampling import gather_sample_of_classes, gather_sample_of_groups
from vgmm_numpyro.data.table import UNKNOWN, Table
from vgmm_numpyro.inference.estep.backend import EagerEStep
from vgmm_numpyro.inference.estep.summarised import Past
from vgmm_numpyro.inference.optimise.problem import Problem, State
from vgmm_numpyro.inference.search import moves, starts
from vgmm_numpyro.inference.search.climb import Explorer, better
from vgmm_numpyro.parts.model import Model
from vgmm_numpyro.parts.summary import Summary, active

RACE_STEPS = 40
_FEWEST_ROWS_EACH = 10

Start = tuple[Model, Summary]
"""Where the final ascent should start."""


def charged_for_repeats(problem: Problem) -> Problem:
    """Raise the cost of a component, so that repeated rows do not each earn one.

    A component that shrinks onto one of n distinct rows gains about ln n, for each column and copy.
    """
    copies, distinct = gather_replication(problem.table)
    charge = (copies - 1) * (problem.table.n_columns + 1) * math.log(distinct)
    return replace(problem, component_cost=problem.component_cost + charge)


def search(explorer: Explorer, moving: bool) -> Start:
    """Many rows are searched on a sample first. If `moving`, moves then go on with all of them."""
    table = explorer.problem.table
    if table.classes:
        return _with_labels(explorer, moving)
    if table.size <= starts.sample_size(explorer.size or 1, table):
        state = _from_k_means(explorer, moving)
        return state.prior, state.summary
    prior, summary = _on_a_sample(explorer, table, moving)
    if not moving:
        return prior, summary
    state = explorer.climbed("whole", lambda: explorer.raced(prior, [summary]))
    return state.prior, state.summary


def search_onward(explorer: Explorer, past: Past) -> Start:
    """Moves from an earlier fit, for rows that come after it."""
    summary, _ = explorer.problem.e_step(past.prior.updated(past.summary).log_joint())
    state = explorer.raced(past.prior, [summary])
    if explorer.problem.table.classes:
        state = _with_free_components_tried(explorer, state)
    else:
        state = explorer.climbed("onward", lambda: state)
    if explorer.size is None and state.size > 2:
        # Sorted rows cut one cloud into slices, no two of which are worth joining alone.
        coarser = moves.coarsenings(state, explorer.rng)
        joined = [explorer.raced(state.prior, [start], float(state.score)) for start in coarser]
        if (best := reduce(better, joined, state)) is not state:
            state = explorer.climbed("joined", lambda: best)
    return state.prior, state.summary


def _on_a_sample(explorer: Explorer, table: Table, moving: bool) -> Start:
    """What a search of some rows finds, as a start for all of them."""
    size = starts.sample_size(explorer.size or 1, table)
    sample, groups = gather_sample_of_groups(table, size, explorer.rng)
    # At full weight, each sampled row would look like a cluster of identical rows.
    copies = max(sample.count / size, 1)
    e_step = EagerEStep(replace(sample, weights=sample.copies * (1 / copies)))
    problem, monitor = replace(explorer.problem, e_step=e_step), explorer.monitor.of("sample")
    state = _from_k_means(replace(explorer, problem=problem, monitor=monitor, scores={}), moving)
    if not table.groups:
        return state.prior, state.summary.repeated(copies)
    # More copies would make the sample's chance differences between groups look real.
    return state.prior, state.summary.among_groups(groups, len(table.groups))


def _with_labels(explorer: Explorer, moving: bool) -> Start:
    """Race starts from the labelled rows against what the rows show without their labels."""
    problem, table, rng = explorer.problem, explorer.problem.table, explorer.rng
    size, prior = len(table.classes), problem.initial(len(table.classes))
    restarts = explorer.rivals(size, fewest=1) if size > len(set(table.classes) - {None}) else 1
    some = gather_sample_of_classes(table, starts.sample_size(size, table), rng)
    rivals = [starts.from_labels(prior, some, rng) for _ in range(restarts)]
    if moving and (some.label == UNKNOWN).any():
        free = replace(explorer, problem=replace(problem, relabel=True))
        rivals.append(
            starts.matched_to_labels(some, *_on_a_sample(free, replace(table, label=None), moving))
        )
    if len(rivals) == 1:
        return problem.prepared(prior, rivals[0]), rivals[0]
    state = replace(explorer, scores={}).raced(prior, rivals)
    return state.prior, state.summary


def _with_free_components_tried(explorer: Explorer, state: State) -> State:
    """Offer each empty component that no class owns the new rows of some other."""
    problem = explorer.problem
    for free in (k for k, name in enumerate(problem.table.classes) if name is None):
        if free not in active(state.summary.count) and (
            births := moves.births(state, problem.e_step)
        ):
            best = births[: explorer.rivals(state.size)]
            rivals = [moves.applied_in_place(state.summary, move, free) for move in best]
            state = better(state, explorer.raced(state.prior, rivals, float(state.score)))
    return state


def _from_k_means(explorer: Explorer, moving: bool) -> State:
    if explorer.size is not None:
        start = partial(_k_means, explorer, explorer.size, explorer.rivals(explorer.size, fewest=1))
        return explorer.climbed("given", start) if moving else start()
    from_one = explorer.climbed("one", partial(_k_means, explorer, 1))
    many = partial(_best_doubling, explorer, 2 * from_one.size + 2)
    return better(from_one, explorer.climbed("many", many, known=from_one))


def _best_doubling(explorer: Explorer, size: int) -> State:
    """Single splits can stall, as on a grid. So double K while that helps, or is cheap."""
    best = last = _k_means(explorer, min(size, explorer.max_size))
    while (size := 2 * size) <= explorer.max_size // _FEWEST_ROWS_EACH:
        if last is not best and explorer.rivals(size, fewest=0) == 0:
            break
        last = _k_means(explorer, size, bar=float(best.score))
        best = better(best, last)
    return best


def _k_means(explorer: Explorer, size: int, restarts: int = 1, bar: float = -np.inf) -> State:
    prior, table = explorer.problem.initial(size), explorer.problem.table.gathered()
    views = prior.components.views(table, thorough=False)
    chosen = itertools.islice(itertools.cycle(views), max(restarts, len(views)) if size > 1 else 1)
    rivals = [starts.from_k_means(prior, table, view, size, explorer.rng) for view in chosen]
    return explorer.raced(prior, rivals, bar)
