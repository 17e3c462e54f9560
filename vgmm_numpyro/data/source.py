"""The rows as inference reads them: scaled, weighted and blurred by their rounding."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from jaxtyping import Float

from vgmm_numpyro.arrays import Array
from vgmm_numpyro.data.table import Table, row_slices
from vgmm_numpyro.data.units import Units
from vgmm_numpyro.families.covariance import COVARIANCES
from vgmm_numpyro.families.gaps import gaps_in
from vgmm_numpyro.families.quadratic import Quadratic
from vgmm_numpyro.mixture.labels import allowed
from vgmm_numpyro.mixture.prior import Prior


@dataclass(frozen=True)
class Source:
    table: Table
    units: Units
    blur: Float[Array, " D"]
    """The variance of each value within its rounding step, in scaled units."""
    diagonal: bool = False
    """Whether the model ignores products of two different columns."""

    @staticmethod
    def under(prior: Prior, table: Table, units: Units) -> Source:
        """`prior` is in the scaled units."""
        return Source(table, units, prior.blur, not COVARIANCES[prior.covariance].correlated)

    def part(self, index: slice | np.ndarray) -> tuple[Float[Array, "D N"], Float[Array, " N"]]:
        """Some scaled rows, and their weights."""
        z, weights = self.units.scaled(self.table.values[index]), self.table.weights
        return z, np.ones(z.shape[1]) if weights is None else weights[index]

    @cached_property
    def seen(self) -> Float[Array, " D"]:
        """How many values each column has."""
        table, gaps = self.table, np.zeros(len(self.blur))
        for index in row_slices(*table.values.shape) if table.has_gaps else ():
            part = table.picked(index)
            gaps += (
                np.isnan(part.values).sum(0)
                if part.weights is None
                else part.weights @ np.isnan(part.values)
            )
        return table.count - sum(table.from_all(gaps))

    @property
    def log_jacobian(self) -> float:
        """What to add to the log density of the scaled rows to get that of the user's."""
        return -float(self.seen @ np.log(self.units.spread))

    def of(self, table: Table) -> Source:
        """Other rows, in the same units."""
        return replace(self, table=table)

    def unlabelled(self) -> Source:
        return replace(self, table=replace(self.table, slots=None))

    def logits(self, log_rho: Quadratic, index: slice | np.ndarray) -> Float[Array, "*batch K N"]:
        return row_logits(log_rho, self.part(index)[0], self.table.picked(index), self.blur)


def row_logits(log_rho: Quadratic, x: Float[Array, "D N"], table: Table, blur: Array) -> Array:
    """`log_rho` at each row of the table, whose values are `x`, as the pass would have it."""
    logits = log_rho(x, table.group, gaps_in(x) if table.has_gaps else None, blur)
    if table.slots is None:
        return logits
    return np.where(allowed(table.slots, logits.shape[-2]), logits, -np.inf)
