"""Each column's centre, spread and rounding step, from medians, which an outlier cannot move."""

from dataclasses import replace
from functools import reduce

import numpy as np

from vgmm_numpyro.data.sampling import gather_sample
from vgmm_numpyro.data.table import Table
from vgmm_numpyro.data.units import Units
from vgmm_numpyro.errors import InputError
from vgmm_numpyro.support.threads import in_threads

SAMPLE_ROWS, _FEWEST_VALUES = 4096, 32
ROWS_TO_SHOW_A_STEP = 20
_MAD_TO_DEVIATION = 1.4826
_STEP_OF_A_CONSTANT = 0.1
_FLOAT_NOISE = 1e-13  # 0.1 + 0.2 and 0.3 are one value.
# Squares of spreads, and of distances counted in spreads, must not overflow.
_WIDEST_SPREAD = 1e140
FARTHEST = {"float64": 1e100, "float32": 1e12}


def gather_units(table: Table, dtype: str = "float64", *, common: bool = False) -> Units:
    """`common` gives every column the same spread."""
    sample = gather_sample(table, SAMPLE_ROWS, np.random.default_rng(0))
    columns = [_known_values(sample, table, j) for j in range(table.n_columns)]
    centre = np.array([weighted_median(*column) for column in columns])
    reach = _reach(table, centre)
    # A column that is constant in the sample falls back on its farthest value.
    spread, step = reach.copy(), reach.copy()
    for j, (column, weights) in enumerate(columns):
        if (moved := column != centre[j]).any():
            deviations = np.abs(column[moved] - centre[j])
            spread[j] = _MAD_TO_DEVIATION * weighted_median(deviations, weights[moved])
            step[j] = _step(column, weights, spread[j])
    varying = reach > _FLOAT_NOISE * np.abs(centre)
    if common and varying.any():
        spread[:] = np.exp(np.log(spread[varying]).mean())
    else:
        spread[~varying] = np.maximum(1, 1e-10 * np.abs(centre[~varying]))
    _require_representable(table, spread, reach, FARTHEST[dtype], dtype)
    return Units(centre, spread, np.where(varying, step, _STEP_OF_A_CONSTANT * spread))


def require_representable(table: Table, units: Units, dtype: str) -> None:
    require_within(table, units, FARTHEST[dtype], dtype)


def require_within(table: Table, units: Units, spreads: float, purpose: str) -> None:
    _require_representable(table, units.spread, _reach(table, units.centre), spreads, purpose)


def rounding_steps(sample: Table) -> np.ndarray:
    """`Units.step` where a column varies, and NaN where it has nothing to say."""
    values = np.asarray(sample.values, np.float64)
    top = np.fmax.reduce(values)
    varies = top - np.fmin.reduce(values) > _FLOAT_NOISE * np.abs(top)
    steps = np.full(len(varies), np.nan)
    if varies.any():
        steps[varies] = gather_units(replace(sample, values=values[:, varies], names=None)).step
    return steps


def _known_values(sample: Table, table: Table, index: int) -> tuple[np.ndarray, np.ndarray]:
    """A column's values and their weights: from the sample, or another if it has too few."""
    if (~np.isnan(sample.values[:, index])).sum() < _FEWEST_VALUES and table.size > SAMPLE_ROWS:
        rng = np.random.default_rng(0)
        sample = gather_sample(
            table, SAMPLE_ROWS, rng, lambda rows: ~np.isnan(rows.values[:, index])
        )
    column = np.array(sample.values[:, index], dtype=np.float64)
    if not (known := ~np.isnan(column)).any():
        raise InputError(f"{table.column_name(index)} of x has no values; leave it out")
    return column[known], sample.copies[known]


def weighted_median(values: np.ndarray, weights: np.ndarray) -> float:
    """Midway between the two middle values, as for repeated rows. NumPy's takes the lower."""
    order = values.argsort()
    mass = weights[order].cumsum()
    halfway = mass[-1] * (0.5 + np.array([-1, 1]) * 1e-10)
    lower, upper = values[order[np.searchsorted(mass, halfway)]]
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
    # In a handful of rows, a wide gap may as well lie between clusters.
    return float(gaps[(len(gaps) - 1) // 2] * min(weights.sum() / ROWS_TO_SHOW_A_STEP, 1))


def _reach(table: Table, centre: np.ndarray) -> np.ndarray:
    """The greatest distance from the centre in each column."""

    def of_block(rows: slice) -> np.ndarray:
        distances = np.subtract(table.values[rows].T, centre[:, None], order="C")
        return np.fmax.reduce(np.abs(distances, out=distances), axis=1)

    own = reduce(np.fmax, in_threads(of_block, table.slices()))
    return reduce(np.fmax, table.processes.gather(own))


def _require_representable(
    table: Table, spread: np.ndarray, reach: np.ndarray, farthest: float, purpose: str
) -> None:
    for index in range(len(spread)):
        if not 1 / _WIDEST_SPREAD <= spread[index] <= _WIDEST_SPREAD:
            raise InputError(
                f"{table.column_name(index)} of x has a spread of {spread[index]:.3g}, whose "
                "square is beyond floating point; rescale it"
            )
        if reach[index] > farthest * spread[index]:
            raise InputError(
                f"{table.column_name(index)} of x has a value {reach[index]:.3g} from its median, "
                f"too far for {purpose}; if it is a code for a missing value, use NaN"
            )
