"""The centred, scaled units that inference works in."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np


class Units(NamedTuple):
    """x = centre + spread * z, column by column. `scaling.py` chooses them."""

    centre: np.ndarray
    spread: np.ndarray
    step: np.ndarray
    """The step that each column seems to be rounded to."""

    @staticmethod
    def unchanged(columns: int) -> Units:
        return Units(np.zeros(columns), np.ones(columns), np.ones(columns))

    def scaled(self, x: np.ndarray) -> np.ndarray:
        """(N, D) rows in the user's units to (D, N) scaled float64."""
        z = np.subtract(x.T, self.centre[:, None], order="C", dtype=np.float64)
        z /= self.spread[:, None]
        return z

    @property
    def inward(self) -> Rescaling:
        return Rescaling(self.centre, 1 / self.spread, 0)

    @property
    def outward(self) -> Rescaling:
        return Rescaling(0, self.spread, self.centre)


class Rescaling(NamedTuple):
    """A change of units. The two offsets stay apart, so that a large one costs no digits."""

    old_origin: np.ndarray | float
    factor: np.ndarray
    new_origin: np.ndarray | float

    def __call__(self, points: np.ndarray) -> np.ndarray:
        moved = (points - self.old_origin) * self.factor
        moved += self.new_origin
        return moved
