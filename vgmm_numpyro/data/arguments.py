"""Checks on the arguments that come with the rows."""

from __future__ import annotations

from numbers import Integral, Real
from typing import Any

import numpy as np

from vgmm_numpyro.families.linalg import outer
from vgmm_numpyro.mixture.prior import Prior

MAX_COMPONENTS = 10_000
MAX_MATRIX_ENTRIES = 2**27  # K * D * D. One set of scale matrices is then 1 GiB.


def whole_number(name: str, number: Any, least: int) -> int:
    if isinstance(number, bool) or not isinstance(number, Integral):
        raise TypeError(f"{name} must be an integer, not {number!r}")
    if int(number) < least:
        raise ValueError(f"{name} must be at least {least}, not {number}")
    return int(number)


def checked_tol(tol: Any) -> float:
    if not isinstance(tol, Real):
        raise TypeError(f"tol must be a number, not {tol!r}")
    if not 0 <= float(tol) < np.inf:
        raise ValueError(f"tol must be finite and at least 0, not {tol}")
    return float(tol)


def checked_dtype(dtype: Any) -> str:
    for name in ("float64", "float32"):
        if np.dtype(name) == dtype:
            return name
    raise ValueError(f'dtype must be "float64" or "float32", not {dtype!r}')


def require_room(components: int, n_rows: int, columns: int) -> None:
    """Refuse a fit whose parameters alone would exhaust memory."""
    if components > MAX_COMPONENTS:
        raise ValueError(f"components={components} is past the limit of {MAX_COMPONENTS:,}")
    if (entries := components * columns**2) > MAX_MATRIX_ENTRIES:
        hint = f" x has only {n_rows:,} rows: is it transposed?" if n_rows < columns else ""
        raise ValueError(
            f"{components} components in {columns:,} columns need {entries / 2**27:,.1f} GiB of "
            f"memory for the covariances alone; the limit is {MAX_MATRIX_ENTRIES >> 27} GiB.{hint}"
        )


def finite_array(name: str, given: Any) -> np.ndarray:
    try:
        array = np.asarray(given, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must be numeric: {error}") from error
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite, but holds NaN or an infinite value")
    return array


def checked_responsibilities(init: Any, n_rows: int) -> np.ndarray:
    shares = finite_array("init", init)
    if shares.ndim != 2 or len(shares) != n_rows or not shares.size:
        raise ValueError(
            f"init must be a Fit, or responsibilities of shape ({n_rows}, components), "
            f"but its shape is {shares.shape}"
        )
    if shares.min() < 0 or np.abs(np.einsum("nk->n", shares) - 1).max() > 1e-3:
        raise ValueError("each row of init must be non-negative and sum to 1")
    return shares


def checked_prior(prior: Prior, components: int, columns: int) -> Prior:
    """A copy in which each given field is a valid array of its full shape."""
    fields = {name: finite_array(f"prior.{name}", f) for name, f in prior.given().items()}
    for name in ("concentration", "mean_precision"):
        if name in fields and (fields[name] <= 0).any():
            raise ValueError(f"prior.{name} must be positive, not {fields[name]}")
    if "scale" in fields and fields["scale"].shape in ((), (columns,)):
        fields["scale"] = fields["scale"] * np.eye(columns)
    shapes = {
        "concentration": ((components,), f"a number, or one for each of {components} components"),
        "mean": ((columns,), f"a number, or one for each of {columns} columns"),
        "mean_precision": ((), "a number"),
        "dof": ((), "a number"),
        "scale": ((columns, columns), f"a ({columns}, {columns}) matrix, or its diagonal"),
    }
    for name, field in fields.items():
        shape, wanted = shapes[name]
        if field.shape not in ((), shape):
            raise ValueError(f"prior.{name} must be {wanted}, but its shape is {field.shape}")
        fields[name] = np.full(shape, field)
    if "dof" in fields and fields["dof"] <= columns - 1:
        raise ValueError(
            f"prior.dof must exceed D - 1 = {columns - 1} for a Wishart in {columns} columns, "
            f"not {fields['dof']}"
        )
    if "scale" in fields:
        _require_positive_definite(fields["scale"])
    return Prior(**fields)


def _require_positive_definite(scale: np.ndarray) -> None:
    try:
        np.linalg.cholesky(scale)
    except np.linalg.LinAlgError as error:
        raise ValueError("prior.scale must be positive definite") from error
    if (np.abs(scale - scale.T) > 1e-6 * outer(np.sqrt(scale.diagonal()))).any():
        raise ValueError("prior.scale must be symmetric, as well as positive definite")
