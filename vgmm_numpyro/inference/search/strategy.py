"""Where the search starts its climbs, and on which rows."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from vgmm_numpyro.data.sampling import gather_sample_of_classes, gather_sample_of_groups
from vgmm_numpyro.data.table import UNKNOWN, Table
from vgmm_numpyro.errors import ConvergenceWarning
from vgmm_numpyro.inference.estep.backend import EagerEStep
from vgmm_numpyro.inference.optimise.problem import State
from vgmm_numpyro.inference.optimise.race import RACE_TOL
from vgmm_numpyro.inference.search import moves, starts
from vgmm_numpyro.inference.search.climb import GROW, SHRINK, SWAP, climbed
from vgmm_numpyro.inference.search.explorer import Explorer, better
from vgmm_numpyro.parts.model import Model
from vgmm_numpyro.parts.summary import Summary

RACE_STEPS = 40
_FEWEST_ROWS_EACH = 10
_FEATURES_OF_A_SHAPE = 10  # The moments of three columns are so many.
_CLOSE_CALL = 2.0  # in nats
_CLOSE_MARGINS = 20  # A rough ascent may have so many of its last gains to come.
_SCOUTING_TOL, _TOL_OF_DEAR_PASSES = 3e-3, 1e-3
_WORTH_DOUBLING = 0.2  # nats for each row. Where passes are dear, less does not repay the merges.

Start = tuple[Model, Summary]
"""Where the final ascent should start."""


def search(explorer: Explorer, moving: bool) -> Start:
    """Many rows are searched on a sample first. If `moving`, moves then go on with all of them."""
    table = explorer.problem.table
    if table.classes:
        return _with_labels(explorer, moving)
    if table.size <= starts.sample_size(explorer.size or 1, table):
        state = _search_of_all_rows(explorer, moving)
        return state.prior, state.summary
    prior, summary = _on_a_sample(explorer, table, moving)
    if not moving:
        return prior, summary
    if explorer.size == len(summary.active):
        # More rows seldom want fewer components. What they can show is one that the sample missed.
        explorer = replace(explorer, quick=True)
    kinds = (GROW, SHRINK, SWAP)
    if explorer.size is None and explorer.is_dear(len(summary.count)):
        explorer = replace(explorer, tol=_TOL_OF_DEAR_PASSES)
    state = climbed(explorer, "whole", lambda: explorer.raced(prior, [summary]), kinds=kinds)
    return state.prior, state.summary


def search_onward(explorer: Explorer, prior: Model, earlier: Summary) -> Start:
    """Moves from an earlier fit, for rows that come after it."""
    summary, _ = explorer.problem.e_step(prior.updated(earlier).log_joint())
    state = explorer.raced(prior, [summary])
    if explorer.problem.table.classes:
        state = _with_free_components_tried(explorer, state)
    else:
        state = climbed(explorer, "onward", lambda: state)
    if explorer.size is None and state.size > 2 and not explorer.quick:
        # Sorted rows cut one cloud into slices, no two of which are worth joining alone.
        coarser = moves.coarsenings(state, explorer.rng)
        joined = [explorer.raced(state.prior, [start], float(state.score)) for start in coarser]
        if (best := reduce(better, joined, state)) is not state:
            state = climbed(explorer, "joined", lambda: best)
    return state.prior, state.summary


def _on_a_sample(explorer: Explorer, table: Table, moving: bool) -> Start:
    """What a search of some rows finds, as a start for all of them."""
    size = starts.sample_size(explorer.size or 1, table)
    sample, groups = gather_sample_of_groups(table, size, explorer.rng)
    # At full weight, each sampled row would look like a cluster of identical rows.
    copies = max(sample.count / size, 1)
    e_step = EagerEStep(replace(sample, weights=sample.copies * (1 / copies)))
    problem, monitor = replace(explorer.problem, e_step=e_step), explorer.monitor.of("sample")
    if explorer.size is None and not table.classes:  # The climb on all the rows sees the piles.
        problem = problem.without_piles
    state = _search_of_all_rows(
        replace(explorer, problem=problem, monitor=monitor, scores={}), moving
    )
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
        if free not in state.summary.active and (births := moves.births(state, problem.e_step)):
            best = births[: explorer.rivals(state.size)]
            rivals = [moves.applied_in_place(state.summary, move, free) for move in best]
            state = better(state, explorer.raced(state.prior, rivals, float(state.score)))
    return state


def _search_of_all_rows(explorer: Explorer, moving: bool) -> State:
    if not moving:
        return _best_k_means(explorer)
    return (
        _past_piles(explorer, _free_search)
        if explorer.size is None
        else _search_at_given_k(explorer)
    )


def _past_piles(explorer: Explorer, searched: Callable[[Explorer], State]) -> State:
    """Piles of tied values would draw the search from the clusters, so it starts without them."""
    problem = explorer.problem
    if problem.blurred is None:
        return searched(explorer)
    monitor = explorer.monitor.of("blurred")
    start = searched(
        replace(explorer, problem=problem.without_piles, monitor=monitor, scores={}, kept={})
    )
    return climbed(explorer, "sharp", lambda: explorer.raced(start.prior, [start.summary]))


def _search_at_given_k(explorer: Explorer) -> State:
    """The free search is a second opinion, and says how many components to leave empty."""
    size, free = explorer.size or 1, explorer.freed()
    top = _past_piles(explorer, lambda own: climbed(own, "given", partial(_best_k_means, own)))
    if size == 1 or not explorer.problem.resizable:
        return top
    if free.is_same(_past_piles(free, partial(_free_search, known=top)), top):
        return top

    def padded(state: State) -> State:
        return explorer.raced(state.prior, [moves.applied(state.summary, [], size)])

    rivals = [padded(free.kept[size])] if size in free.kept else []
    if rivals and rivals[0].score > top.score:
        top = climbed(explorer, "as many", lambda: rivals[0])
    if len(top.summary.active) == size:
        rivals.append(top)
    else:
        free.raced(top.prior, [moves.applied(top.summary, [], None)])
    # An empty component has paid for its weight already, so slicing a cluster would be too cheap.
    if fewer := [state for k, state in sorted(free.kept.items()) if k < size]:
        enough = reduce(better, fewer).score - _CLOSE_CALL
        rivals.append(padded(next(state for state in fewer if state.score >= enough)))
    return reduce(better, rivals or [top])


def _free_search(explorer: Explorer, known: State | None = None) -> State:
    """Up from one component and down from many, roughly, and then with care from the better.

    It ends early if it comes upon the `known` top.
    """
    scout = replace(explorer, tol=min(RACE_TOL * explorer.problem.features, _SCOUTING_TOL))
    # Curved shapes need splits that promise little, and in a few columns those are cheap to try.
    quick = explorer.quick or explorer.problem.features > _FEATURES_OF_A_SHAPE
    up = down = climbed(replace(scout, quick=quick), "one", partial(_k_means, scout, 1), known)
    if not (explorer.is_done(up) or explorer.is_same(up, known)):
        many = partial(_best_doubling, scout, 2 * up.size + 2)
        down = climbed(scout, "many", many, up, kinds=[SHRINK])

    def start() -> State:
        """A close call must not go to whichever has converged further."""
        floor = max(up.score, down.score) - _CLOSE_MARGINS * scout.margin
        close = [s for s in (up, down) if s.score > floor]
        close = [reduce(better, close)] if up.size == down.size else close
        return reduce(better, (explorer.raced(s.prior, [s.summary]) for s in close))

    is_shrunk = down.score > up.score + _CLOSE_MARGINS * scout.margin
    top = climbed(explorer, "best", start, known, failed=SHRINK if is_shrunk else None)
    if explorer.budget.left <= 0 and not explorer.wanted:
        message = f"the search reached its limit of work at K = {top.size}; give components"
        warnings.warn(f"{message}, if there may be more", ConvergenceWarning, stacklevel=2)
    return top


def _best_k_means(explorer: Explorer) -> State:
    size = explorer.size or 1
    return _k_means(explorer, size, explorer.rivals(size, fewest=1))


def _best_doubling(explorer: Explorer, size: int) -> State:
    """Splits can stall, as on a grid. Double K while that helps, or cheaply until it does."""
    first = best = last = _k_means(explorer, min(size, explorer.max_size))
    # With fewer rows than a covariance has columns, k-means mostly sets lone rows apart.
    rows_each = max(_FEWEST_ROWS_EACH, (2 * explorer.problem.features) ** 0.5)
    while (size := 2 * size) <= explorer.max_size / rows_each and explorer.budget.left > 0:
        cheap = not explorer.is_dear(size)
        if last is not best and not (cheap and best is first):
            break
        bar = float(best.score) + (0 if cheap else _WORTH_DOUBLING * explorer.problem.table.count)
        last = _k_means(explorer, size, bar=bar)
        best = last if last.score > bar else best
    return best


def _k_means(explorer: Explorer, size: int, restarts: int = 1, bar: float = -np.inf) -> State:
    prior, table = explorer.problem.initial(size), explorer.problem.table.gathered()
    views = prior.components.views(table, thorough=False)
    chosen = itertools.islice(itertools.cycle(views), max(restarts, len(views)) if size > 1 else 1)
    rivals = [starts.from_k_means(prior, table, view, size, explorer.rng) for view in chosen]
    return explorer.raced(prior, rivals, bar)
