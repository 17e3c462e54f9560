"""Checks on a user's `Family`, which name the method that is wrong."""

from __future__ import annotations

import numpy as np

from vgmm_numpyro.errors import InputError
from vgmm_numpyro.parts.family import Family
from vgmm_numpyro.support.arrays import Array, Float
from vgmm_numpyro.support.forks import float64

_STEP, _TOLERANCE = 1e-4, 1e-5
_TAKEN_SITES = ("weights", "sticks", "assignment", "label", "rows", "x")


def name_of(family: Family) -> str:
    return type(family).__name__


@np.errstate(all="ignore")
def require_shapes(family: Family, columns: int) -> None:
    """Of what it makes of some rows."""
    if family.site in _TAKEN_SITES:
        raise InputError(f"{name_of(family)}.site cannot be {family.site!r}, which the model uses")
    rows = columns + 7  # Unlike the other axes, so that a misplaced one shows.
    x = np.ones((rows, columns) if family.by_column else (rows, 1, columns))
    statistics = family.statistics(x)
    size = statistics.shape[-1:] if isinstance(statistics, np.ndarray) else ("S",)
    _require_shape(family, "statistics", statistics, (*x.shape[:2], *size))
    _require_shape(family, "log_base", family.log_base(x), x.shape[:2])


def require_gradient(family: Family, hyper: Array, statistics: Float[Array, "N C S"]) -> None:
    """`expected_natural` is the slope of `log_normaliser`, as each of these rows is added."""
    hyper = hyper + statistics
    natural, here = family.expected_natural(hyper), family.log_normaliser(hyper)
    _require_shape(family, "expected_natural", natural, hyper.shape)
    _require_shape(family, "log_normaliser", here, hyper.shape[:-1])
    above, below = (family.log_normaliser(hyper + step * statistics) for step in (_STEP, -_STEP))
    terms = natural * statistics
    allowed = _TOLERANCE * (np.abs(terms).sum(-1) + _STEP * (np.abs(here) + 1))
    if not (np.abs((above - below) / (2 * _STEP) - terms.sum(-1)) <= allowed).all():
        raise InputError(
            f"{name_of(family)}.expected_natural is not the gradient of its log_normaliser"
        )


@np.errstate(all="ignore")  # A vague prior's draws may be beyond floating point.
def require_likelihood(family: Family, theta: Array, x: Array) -> None:
    """The formulas give NumPyro's density, for a cell of x at each theta."""
    statistics, natural, log_base = family.statistics(x), family.natural(theta), family.log_base(x)
    _require_shape(family, "natural", natural, statistics.shape)
    with float64():
        expected = np.asarray(family.likelihood(theta).log_prob(x))
    terms = natural * statistics
    allowed = _TOLERANCE * (np.abs(terms).sum(-1) + np.abs(log_base) + 1)
    if (np.isfinite(expected) & (np.abs(terms.sum(-1) + log_base - expected) > allowed)).any():
        raise InputError(
            f"in {name_of(family)}, natural . statistics + log_base is not the likelihood's density"
        )


def _require_shape(family: Family, method: str, result: Array, shape: tuple[object, ...]) -> None:
    if (found := getattr(result, "shape", type(result).__name__)) != shape:
        raise InputError(f"{name_of(family)}.{method} must give an array of {shape}, not {found}")
