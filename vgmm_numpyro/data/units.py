"""The centred, scaled units that inference works in."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from vgmm_numpyro.data.table import Table, row_slices
from vgmm_numpyro.families.linalg import outer
from vgmm_numpyro.mixture.belief import Belief

_SAMPLE_ROWS = 4096
_MAD_TO_DEVIATION = 1.4826
# Squares of spreads, and of distances counted in spreads, must not overflow.
_WIDEST_SPREAD = 1e140
_FARTHEST = {"float64": 1e100, "float32": 1e12}


@dataclass(frozen=True)
class Units:
    """x = centre + spread * z, column by column."""

    centre: np.ndarray
    spread: np.ndarray

    @staticmethod
    def of(table: Table, dtype: str = "float64") -> Units:
        """Medians and median deviations, which an outlier cannot move."""
        values = table.values
        if len(values) > _SAMPLE_ROWS:
            values = values[np.random.default_rng(0).integers(len(values), size=_SAMPLE_ROWS)]
        sample = np.array(values.T, dtype=np.float64, order="C")
        centre = np.median(sample, axis=1)
        reach = _reach(table, centre)
        typical = [
            _MAD_TO_DEVIATION * np.median(row[row > 0]) if row.any() else farthest or 1.0
            for row, farthest in zip(np.abs(sample - centre[:, None]), reach, strict=True)
        ]
        spread = np.array(typical)
        _require_representable(table, spread, reach, dtype)
        return Units(centre, spread)

    @property
    def log_jacobian(self) -> float:
        """What to add to the log density of one scaled row to get that of the user's row."""
        return -float(np.log(self.spread).sum())

    def scaled(self, x: np.ndarray) -> np.ndarray:
        """(N, D) rows in the user's units to (D, N) scaled float64."""
        z = np.subtract(x.T, self.centre[:, None], order="C", dtype=np.float64)
        z /= self.spread[:, None]
        return z

    def inward(self, belief: Belief) -> Belief:
        part = belief.components
        mean, scale = (part.mean - self.centre) / self.spread, part.scale * outer(self.spread)
        return replace(belief, components=replace(part, mean=mean, scale=scale))

    def outward(self, belief: Belief) -> Belief:
        part = belief.components
        mean, scale = self.centre + part.mean * self.spread, part.scale / outer(self.spread)
        return replace(belief, components=replace(part, mean=mean, scale=scale))


def _reach(table: Table, centre: np.ndarray) -> np.ndarray:
    """The greatest distance from the centre in each column."""
    blocks = (table.values[rows].T for rows in row_slices(*table.values.shape))
    distances = (np.abs(np.subtract(block, centre[:, None], order="C")) for block in blocks)
    return np.max([distance.max(axis=1) for distance in distances], axis=0)


def _require_representable(table: Table, spread: np.ndarray, reach: np.ndarray, dtype: str) -> None:
    for index in range(len(spread)):
        if not 1 / _WIDEST_SPREAD <= spread[index] <= _WIDEST_SPREAD:
            raise ValueError(
                f"{table.column_name(index)} of x has a spread of {spread[index]:.3g}, whose "
                "square is beyond floating point; rescale it"
            )
        if reach[index] > _FARTHEST[dtype] * spread[index]:
            raise ValueError(
                f"{table.column_name(index)} of x has a value {reach[index]:.3g} from its median, "
                f"too far for {dtype}; if it is a code for a missing value, drop its row"
            )
