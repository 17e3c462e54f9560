"""E-steps over rows that need not be read again, or cannot be: their summary stands in for them."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from vgmm_numpyro.data.table import UNKNOWN, class_numbers
from vgmm_numpyro.data.units import Units
from vgmm_numpyro.inference.estep.base import EStep
from vgmm_numpyro.parts.model import LogJoint, Model
from vgmm_numpyro.parts.summary import Summary
from vgmm_numpyro.support.arrays import Array, Float
from vgmm_numpyro.support.linalg import one_hot
from vgmm_numpyro.support.values import concatenate, copies, map_arrays, take


def once_if_labelled(e_step: EStep, prior: Model) -> EStep:
    """Where labels fix each row to one component and nothing else is hidden, one pass is enough."""
    table = e_step.table
    if table.label is None or prior.components.has_latents(table) or not prior.weights.conjugate:
        return e_step
    sizes = np.bincount(class_numbers(table.classes) - UNKNOWN)[1:]
    fixed = (table.label != UNKNOWN).all() and (sizes[table.label] == 1).all()
    return _Labelled(e_step) if all(table.processes.gather(fixed)) else e_step


class _Labelled(EStep):
    def __init__(self, rows: EStep) -> None:
        super().__init__(rows.table)
        self._rows = rows
        self._summary: Summary | None = None

    def __call__(self, joint: LogJoint) -> tuple[Summary, Array]:
        batched = joint.log_weights.ndim > 2
        if self._summary is None:
            self._summary, _ = self._rows(take(joint, 0) if batched else joint)
        evidence = np.trace(joint.total(self._summary), axis1=-2, axis2=-1)
        return copies(self._summary, len(evidence)) if batched else self._summary, evidence

    def missed(self, joint: LogJoint) -> Array:
        return self._rows.missed(joint)


class Past(NamedTuple):
    """An earlier fit, in the scaled units of the next."""

    units: Units
    summary: Summary
    missed: Float[Array, "K G D"]
    prior: Model
    offset: float
    """What the earlier ELBO has beyond the bound of `summary`."""
    in_place: bool = False
    """Whether its components must keep their places, as a class's do."""


class Stream(EStep):
    """New rows beside past ones. A past component's rows move as one, to where they suit best."""

    def __init__(self, new: EStep, past: Past) -> None:
        super().__init__(new.table)
        self._new, self.total = new, new.total + past.summary.count.sum()
        self._in_place, self._past, self._missed = past.in_place, past.summary, past.missed
        self._stand_ins = past.prior.weights.stand_ins(past.summary)
        if not past.in_place:
            kept = past.summary.active
            self._past, self._missed = take(past.summary.editable, kept), past.missed[kept]

    def __call__(self, joint: LogJoint) -> tuple[Summary, Array]:
        (summary, evidence), (past, bound) = self._new(joint), self._placed(joint)
        return past.merged(summary), evidence + bound

    def old_and_new(self, joint: LogJoint) -> tuple[Summary, Summary]:
        return self._placed(joint)[0], self._new(joint)[0]

    def missed(self, joint: LogJoint) -> Float[Array, "K G D"]:
        totals = np.zeros((len(joint.log_weights), *self._missed.shape[1:]))
        np.add.at(totals, self._places(joint.total(self._past)), self._missed)
        return totals + (self._new.missed(joint) if self.table.has_gaps else 0)

    def _placed(self, joint: LogJoint) -> tuple[Summary, Float[Array, "*batch"]]:
        """The past in these components, and its share of the ELBO."""
        *batch, size, _ = joint.log_weights.shape
        past, totals = self._past, joint.total(self._past)
        if self._in_place:
            bound = np.trace(totals, axis1=-2, axis2=-1) + past.entropy.sum()
            return copies(past, *batch) if batch else past, bound
        places = np.array([self._places(each) for each in totals.reshape(-1, *totals.shape[-2:])])
        moves = one_hot(places.reshape(totals.shape[:-1]), size)
        # Each component takes its first part, then its second, and so on.
        turns, parts = moves.cumsum(-2) * moves, np.arange(1, len(past.count) + 1)
        each = (take(self._parts, parts @ (turns == turn + 1)) for turn in range(turns.max()))
        # The entropy of a joined component is not known, and 0 keeps the bound a bound.
        placed = Summary.of_all(each)
        placed = replace(placed, entropy=placed.entropy * (turns.max(-2) == 1))
        bound = np.where(moves, totals, 0).sum((-2, -1)) + placed.entropy.sum(-1)
        if joint.gate and self._stand_ins:
            normaliser, expansion = joint.gate.normaliser(self._stand_ins)
            return replace(placed, expansion=expansion), bound - normaliser
        return placed, bound

    @cached_property
    def _parts(self) -> Summary:
        """The past's components, after an empty one."""
        return concatenate(
            [map_arrays(lambda array: np.zeros_like(array[:1]), self._past), self._past]
        )

    def _places(self, totals: Float[Array, "P K"]) -> np.ndarray:
        """Each part has a component to itself, or joins another in its best and loses entropy."""
        if self._in_place:
            return np.arange(len(totals))
        favourite, size = totals.argmax(1), totals.shape[1]
        if len(set(favourite.tolist())) == len(favourite):
            return favourite
        from scipy.optimize import linear_sum_assignment  # Slow to import.

        lost = np.bincount(favourite, self._past.entropy)[favourite]
        joining = np.where(np.eye(len(lost), dtype=bool), lost, np.inf)
        costs = np.concatenate([totals.max(1, keepdims=True) - totals, joining], axis=1)
        places = linear_sum_assignment(costs)[1]
        return np.where(places < size, places, favourite)
