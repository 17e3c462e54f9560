"""Rows that are gone but for their summary, beside new ones."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float

from vgmm_numpyro.arrays import Array
from vgmm_numpyro.data.units import Units
from vgmm_numpyro.families.quadratic import Quadratic
from vgmm_numpyro.inference.rows import Rows
from vgmm_numpyro.mixture.belief import Belief
from vgmm_numpyro.mixture.summary import Summary, active
from vgmm_numpyro.values import map_arrays, stack, take


@dataclass(frozen=True)
class Past:
    """An earlier fit, in the scaled units of the next."""

    units: Units
    summary: Summary
    missed: Float[Array, "K G D"]
    prior: Belief
    offset: float
    """What the earlier ELBO has beyond the bound of `summary`."""


class RowsWithPast:
    """The rows of each old component move as one, to the component that suits them best."""

    def __init__(self, rows: Rows, past: Past, in_place: bool) -> None:
        """`in_place` keeps each part of the past in its own slot, as labels must."""
        self.new, self.source, self.count = rows, rows.source, rows.count
        self.total = rows.count + past.summary.count.sum()
        kept = slice(None) if in_place else active(past.summary.count)
        self._past, self._missed = take(past.summary, kept), past.missed[kept]
        self._in_place = in_place

    def sweep(self, log_rho: Quadratic) -> tuple[Summary, Array]:
        (summary, evidence), (past, bound) = self.new.sweep(log_rho), self.placed(log_rho)
        return past.merged(summary), evidence + bound

    def placed(self, log_rho: Quadratic) -> tuple[Summary, Float[Array, "*batch"]]:
        """The past in these components, and its share of the ELBO."""
        if log_rho.peak.ndim > 1:
            each = [self.placed(take(log_rho, index)) for index in range(len(log_rho.peak))]
            return stack([summary for summary, _ in each]), np.array([bound for _, bound in each])
        agreement, size = self._past.agreement(log_rho), len(log_rho.peak)
        places = self._places(agreement)
        homes, firsts = np.unique(places, return_index=True)
        placed = self._laid_out(firsts, homes, size)
        for part in np.setdiff1d(np.arange(len(places)), firsts):
            placed = placed.merged(self._laid_out(part, places[part], size))
        # The entropy of a joined component is not known, and 0 keeps the bound a bound.
        placed = replace(
            placed, entropy=placed.entropy * (np.bincount(places, minlength=size) == 1)
        )
        return placed, agreement[np.arange(len(places)), places].sum() + placed.entropy.sum()

    def missed(self, log_rho: Quadratic) -> Float[Array, "K G D"]:
        places = self._places(self._past.agreement(log_rho))
        totals = np.zeros((len(log_rho.peak), *self._missed.shape[1:]))
        np.add.at(totals, places, self._missed)
        return totals + (self.new.missed(log_rho) if self.source.table.has_gaps else 0)

    def _places(self, agreement: Float[Array, "P K"]) -> np.ndarray:
        if self._in_place:
            return np.arange(len(agreement))
        return _best_places(agreement, self._past.entropy)

    def _laid_out(self, parts: Array, places: Array, size: int) -> Summary:
        def spread(array: np.ndarray) -> np.ndarray:
            slots = np.zeros((size, *array.shape[1:]))
            slots[places] = array[parts]
            return slots

        return map_arrays(spread, self._past)


def _best_places(agreement: Float[Array, "P K"], entropy: Float[Array, " P"]) -> np.ndarray:
    """Each part has a component to itself, or joins another in its favourite and loses entropy."""
    from scipy.optimize import linear_sum_assignment  # Slow to import.

    favourite, size = agreement.argmax(1), agreement.shape[1]
    lost = np.bincount(favourite, entropy)[favourite]
    joining = np.where(np.eye(len(lost), dtype=bool), lost, np.inf)
    costs = np.concatenate([agreement.max(1, keepdims=True) - agreement, joining], axis=1)
    places = linear_sum_assignment(costs)[1]
    return np.where(places < size, places, favourite)
