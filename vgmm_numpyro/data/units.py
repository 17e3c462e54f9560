"""The centred, scaled units that inference works in."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import reduce
from typing import TypeVar

import numpy as np

from vgmm_numpyro.data.sampling import sampled
from vgmm_numpyro.data.table import Table, row_slices
from vgmm_numpyro.errors import InputError
from vgmm_numpyro.families.gauss_wishart import GaussWishart
from vgmm_numpyro.families.linalg import outer
from vgmm_numpyro.mixture.belief import Belief
from vgmm_numpyro.mixture.prior import Prior
from vgmm_numpyro.mixture.summary import Summary
from vgmm_numpyro.threads import in_threads

Located = TypeVar("Located", GaussWishart, Prior)

SAMPLE_ROWS, _FEWEST_VALUES = 4096, 32
_MAD_TO_DEVIATION = 1.4826
_STEP_OF_A_CONSTANT = 0.1
_FLOAT_NOISE = 1e-13  # 0.1 + 0.2 and 0.3 are one value.
# Squares of spreads, and of distances counted in spreads, must not overflow.
_WIDEST_SPREAD = 1e140
_FARTHEST = {"float64": 1e100, "float32": 1e12}


@dataclass(frozen=True)
class Units:
    """x = centre + spread * z, column by column."""

    centre: np.ndarray
    spread: np.ndarray
    step: np.ndarray
    """The step that each column seems to be rounded to."""

    @staticmethod
    def of(table: Table, dtype: str = "float64", *, common: bool = False) -> Units:
        """Medians, which an outlier cannot move. `common` gives every column the same spread."""
        sample = sampled(table, SAMPLE_ROWS, np.random.default_rng(0))
        columns = [_known_values(sample, table, j) for j in range(table.values.shape[1])]
        centre = np.array([_median(*column) for column in columns])
        reach = _reach(table, centre)
        # A column that is constant in the sample falls back on its farthest value.
        spread, step = reach.copy(), reach.copy()
        for j, (column, weights) in enumerate(columns):
            if (moved := column != centre[j]).any():
                deviations = np.abs(column[moved] - centre[j])
                spread[j] = _MAD_TO_DEVIATION * _median(deviations, weights[moved])
                step[j] = _step(column, weights, spread[j])
        varying = reach > _FLOAT_NOISE * np.abs(centre)
        if common and varying.any():
            spread[:] = np.exp(np.log(spread[varying]).mean())
        else:
            spread[~varying] = np.maximum(1, 1e-10 * np.abs(centre[~varying]))
        _require_representable(table, spread, reach, dtype)
        return Units(centre, spread, np.where(varying, step, _STEP_OF_A_CONSTANT * spread))

    def scaled(self, x: np.ndarray) -> np.ndarray:
        """(N, D) rows in the user's units to (D, N) scaled float64."""
        z = np.subtract(x.T, self.centre[:, None], order="C", dtype=np.float64)
        z /= self.spread[:, None]
        return z

    def unscaled(self, z: np.ndarray) -> np.ndarray:
        """Scaled points, (..., D), in the user's units."""
        return self.centre + self.spread * z

    def inward(self, part: Located) -> Located:
        mean, scale = (part.mean - self.centre) / self.spread, part.scale * outer(self.spread)
        return replace(part, mean=mean, scale=scale)

    def inward_belief(self, posterior: Belief) -> Belief:
        means = posterior.group_means
        means = means and replace(means, offset=means.offset / self.spread)
        return Belief(posterior.weights, self.inward(posterior.components), means)

    def outward_belief(self, posterior: Belief) -> Belief:
        means = posterior.group_means
        means = means and replace(means, offset=means.offset * self.spread)
        return Belief(posterior.weights, self.outward(posterior.components), means)

    def inward_summary(self, summary: Summary) -> Summary:
        return summary.moved(lambda mean: (mean - self.centre) / self.spread, 1 / self.spread)

    def outward_summary(self, summary: Summary) -> Summary:
        return summary.moved(self.unscaled, self.spread)

    def require_representable(self, table: Table, dtype: str) -> None:
        _require_representable(table, self.spread, _reach(table, self.centre), dtype)

    def checked_inward(self, prior: Prior) -> Prior:
        with np.errstate(over="ignore"):
            scaled = replace(self.inward(prior), resolution=prior.resolution / self.spread)
        sizes = {
            "mean": np.abs(scaled.mean),
            "resolution": scaled.resolution,
            "scale": np.exp(np.abs(np.log(scaled.scale.diagonal() + 1e-300))),
        }
        for name, size in sizes.items():
            if size.max() > _FARTHEST["float64"]:
                raise InputError(f"prior.{name} is too far from the data's scale to compute with")
        return scaled

    def outward(self, part: GaussWishart) -> GaussWishart:
        mean, scale = self.unscaled(part.mean), part.scale / outer(self.spread)
        return replace(part, mean=mean, scale=scale)


def rounding_steps(sample: Table) -> np.ndarray:
    """`Units.step` where a column varies, and NaN where it has nothing to say."""
    values = np.asarray(sample.values, np.float64)
    varies = np.fmax.reduce(values) - np.fmin.reduce(values) > _FLOAT_NOISE * np.abs(
        np.fmax.reduce(values)
    )
    steps = np.full(len(varies), np.nan)
    if varies.any():
        steps[varies] = Units.of(replace(sample, values=values[:, varies], names=None)).step
    return steps


def _known_values(sample: Table, table: Table, index: int) -> tuple[np.ndarray, np.ndarray]:
    """A column's values and their weights: from the sample, or another if it has too few."""
    if (~np.isnan(sample.values[:, index])).sum() < _FEWEST_VALUES and table.size > SAMPLE_ROWS:
        rng = np.random.default_rng(0)
        sample = sampled(table, SAMPLE_ROWS, rng, lambda rows: ~np.isnan(rows.values[:, index]))
    column = np.array(sample.values[:, index], dtype=np.float64)
    if not (known := ~np.isnan(column)).any():
        raise InputError(f"{table.column_name(index)} of x has no values; leave it out")
    return column[known], np.ones(known.sum()) if sample.weights is None else sample.weights[known]


def _median(values: np.ndarray, weights: np.ndarray) -> float:
    """Midway between the two middle values, as for repeated rows. NumPy's takes the lower."""
    order = values.argsort()
    mass = weights[order].cumsum()
    lower, upper = values[
        order[np.searchsorted(mass, mass[-1] * (0.5 + np.array([-1, 1]) * 1e-10))]
    ]
    return float(lower / 2 + upper / 2)


def _step(column: np.ndarray, weights: np.ndarray, spread: float) -> float:
    """The median gap between the commonest values, so that a few finer ones do not set it."""
    order = column.argsort()
    firsts = np.flatnonzero(np.diff(column[order], prepend=-np.inf) > _FLOAT_NOISE * spread)
    values, masses = column[order[firsts]], np.add.reduceat(weights[order], firsts)
    heaviest = np.sort(masses)[::-1]
    least = heaviest[np.searchsorted(heaviest.cumsum(), 0.9 * heaviest.sum() * (1 - 1e-10))]
    common = values[masses >= least * (1 - 1e-10)]
    gaps = np.sort(np.diff(common if len(common) > 2 else values))
    return float(gaps[(len(gaps) - 1) // 2])


def _reach(table: Table, centre: np.ndarray) -> np.ndarray:
    """The greatest distance from the centre in each column."""

    def of_block(rows: slice) -> np.ndarray:
        distances = np.subtract(table.values[rows].T, centre[:, None], order="C")
        return np.fmax.reduce(np.abs(distances, out=distances), axis=1)

    own = reduce(np.fmax, in_threads(of_block, row_slices(*table.values.shape)))
    return reduce(np.fmax, table.from_all(own))


def _require_representable(table: Table, spread: np.ndarray, reach: np.ndarray, dtype: str) -> None:
    for index in range(len(spread)):
        if not 1 / _WIDEST_SPREAD <= spread[index] <= _WIDEST_SPREAD:
            raise InputError(
                f"{table.column_name(index)} of x has a spread of {spread[index]:.3g}, whose "
                "square is beyond floating point; rescale it"
            )
        if reach[index] > _FARTHEST[dtype] * spread[index]:
            raise InputError(
                f"{table.column_name(index)} of x has a value {reach[index]:.3g} from its median, "
                f"too far for {dtype}; if it is a code for a missing value, use NaN"
            )
