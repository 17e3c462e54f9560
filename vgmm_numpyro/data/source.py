"""The rows as inference reads them: scaled, weighted and blurred by their rounding."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from vgmm_numpyro.arrays import Array
from vgmm_numpyro.data.table import Table
from vgmm_numpyro.data.units import Units


@dataclass(frozen=True)
class Source:
    table: Table
    units: Units
    blur: Float[Array, " D"]
    """The variance of each value within its rounding step, in scaled units."""

    def part(self, index: slice) -> tuple[Float[Array, "D N"], Float[Array, " N"]]:
        """Some scaled rows, and their weights."""
        z, weights = self.units.scaled(self.table.values[index]), self.table.weights
        return z, np.ones(z.shape[1]) if weights is None else weights[index]
