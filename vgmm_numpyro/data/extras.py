"""Extras: the numbers that come with each row but are not modelled. They are checked here."""

from __future__ import annotations

from collections.abc import Container, Mapping
from dataclasses import replace
from typing import Any, TypedDict

import numpy as np

from vgmm_numpyro.data import frames
from vgmm_numpyro.data.covariates import Covariates
from vgmm_numpyro.data.reading import as_table
from vgmm_numpyro.data.table import ERRORS, Table
from vgmm_numpyro.data.whitening import gather_covariates
from vgmm_numpyro.errors import InputError, InputTypeError
from vgmm_numpyro.support.linalg import outer

MEAN_COVARIATES, WEIGHT_COVARIATES = COVARIATES = "mean_covariates", "weight_covariates"
MOST_COVARIATES = 200
_ROUNDING = 1e-6  # What a matrix of correlations may be off by, as it is in float32.
_LARGEST_ERROR = 1e140


class Extras(TypedDict, total=False):
    """The keywords, as `vg.fit` takes them."""

    mean_covariates: Any
    weight_covariates: Any
    errors: Any


def given_extras(extras: Mapping[str, Any]) -> dict[str, Any]:
    """Those that are not None."""
    for keyword in extras.keys() - Extras.__annotations__.keys():
        raise TypeError(f"got an unexpected keyword argument {keyword!r}")
    return {keyword: each for keyword, each in extras.items() if each is not None}


def with_extras(table: Table, extras: Mapping[str, Any], known: Mapping[str, Covariates]) -> Table:
    """Covariates that a model knows already are read its way, and from a frame by name."""
    arrays, names = dict(table.extras), dict(table.extra_names)
    for keyword, each in given_extras(extras).items():
        if isinstance(each, str):
            raise InputError(f"{keyword} takes the values themselves: pass x[{each!r}]")
        if keyword == ERRORS:
            arrays[keyword] = checked_errors(each, table)
        elif own := checked_covariates(keyword, each, len(table.values), known):
            arrays[keyword], names[keyword] = own.values, own.names
    read = {keyword: each for keyword, each in known.items() if keyword in arrays}
    return replace(table, extras=arrays, extra_names=names, covariates=read)


def with_fitted_extras(
    table: Table, extras: Mapping[str, Any], fitted: Mapping[str, Covariates]
) -> Table:
    """The covariates must be those that were fitted."""
    require_covariates((table := with_extras(table, extras, fitted)).extras, fitted)
    return table


def gather_unknown_covariates(table: Table) -> Table:
    """With a way to read those that have none yet."""
    unknown = [k for k in COVARIATES if k in table.extras and k not in table.covariates]
    found = {keyword: gather_covariates(table, keyword) for keyword in unknown}
    return replace(table, covariates={**table.covariates, **found})


def require_covariates(given: Container[str], fitted: Mapping[str, Covariates]) -> None:
    for keyword in COVARIATES:
        if keyword in fitted and keyword not in given:
            raise InputError(f"the fit was made with {keyword}, so pass {keyword}= here too")
        if keyword in given and keyword not in fitted:
            raise InputError(f"{keyword} was passed, but the fit was made without any")


def require_errors(table: Table, fitted: bool) -> None:
    """For the rows that a fit was made from."""
    if fitted and ERRORS not in table.extras:
        raise InputError("the fit was made with errors, so pass each row's as errors=")
    if not fitted and gather_has_errors(table):
        raise InputError("errors was passed, but the fit was made without any")


def gather_has_errors(table: Table) -> bool:
    """Whether any are above zero."""
    if (errors := table.extras.get(ERRORS)) is None:
        return False
    own = any((errors[rows] > 0).any() for rows in table.slices())
    return any(table.processes.gather(np.array(own)))


def checked_covariates(
    keyword: str, given: Any, n_rows: int, fitted: Mapping[str, Covariates]
) -> Table | None:
    """None if they have no columns."""
    if getattr(given, "shape", ())[1:] == (0,):
        return None
    known = fitted.get(keyword)
    own = as_table(given, known.names if known else None, called=keyword)
    if known and own.n_columns != len(known):
        raise InputError(f"the fit has {len(known)} {keyword}, but {own.n_columns} were passed")
    if len(own.values) != n_rows:
        raise InputError(f"{keyword} needs a row for each of {n_rows} rows, not {len(own.values)}")
    if own.n_columns > MOST_COVARIATES:
        raise InputError(f"{keyword} has {own.n_columns:,} columns; the limit is {MOST_COVARIATES}")
    if own.has_gaps:
        raise InputError(
            f"{keyword} has a missing value at {own.first_gap()}; "
            "covariates are not modelled, so fill it in or leave the row out"
        )
    return own


def one_row(keyword: str, given: Any, fitted: Mapping[str, Covariates]) -> Any:
    """From a number, a list, a frame, or a dict by name."""
    if frames.as_frame(given) is not None and np.ndim(given) == 2:
        return given
    if not hasattr(given, "keys"):
        return [np.ravel(given)]
    names = getattr(fitted.get(keyword), "names", None) or tuple(given.keys())
    return [[given[name] for name in frames.matching_columns(list(given.keys()), names, keyword)]]


def checked_errors(given: Any, table: Table) -> np.ndarray:
    """(N, D) deviations or (N, D, D) covariances. Those of a gap may be missing too."""
    shape, frame = table.values.shape, frames.as_frame(given)
    measured = [j for j in range(table.n_columns) if j not in table.coded]
    if getattr(given, "shape", ())[-1:] not in ((), (len(measured),)):  # Flags may be left out too.
        measured = sorted({*measured} - {*table.zeros_and_ones()}) or measured
    places = table.levels.measured if table.levels else measured
    names = table.names and tuple(table.names[j] for j in places)
    if names and set(names) <= set(getattr(frame, "columns", ())):
        given = as_table(given, names, called=ERRORS).values
    elif names and any(
        n in names and n != own
        for n, own in zip(getattr(frame, "columns", ()), names, strict=False)
    ):
        raise InputError(f"errors has some of the names {names}; give it all, or put them in order")
    try:
        errors = frames.as_array(given)
        kind = errors.dtype.kind
        errors = (
            errors
            if kind == "f"
            else errors.astype(np.float64, casting="safe" if kind == "c" else "unsafe")
        )
    except (TypeError, ValueError) as error:
        raise InputTypeError(f"errors must be numeric: {error}") from error
    if errors.shape in ((), (len(measured),)) and errors.shape != shape[:1]:  # For every row.
        errors = np.broadcast_to(errors, (shape[0], len(measured)))
    errors = errors[:, None] if errors.ndim == 1 and len(measured) == 1 else errors
    if (n := len(measured)) < shape[1] and errors.shape[1:] in ((n,), (n, n)):
        own, errors = errors, np.zeros((len(errors), *shape[1:] * (errors.ndim - 1)))
        cells: Any = slice(None), *np.ix_(*[measured] * (own.ndim - 1))
        errors[cells] = own  # Categories have none.
    if errors.shape not in (shape, (*shape, shape[1])):
        raise InputError(
            f"errors must be {shape} standard deviations or {(*shape, shape[1])} covariances, "
            f"but its shape is {errors.shape}"
        )
    for rows in table.slices(errors[0].size):
        _require_valid(errors[rows], ~np.isnan(table.values[rows]), rows.start, table)
    return errors


def _require_valid(errors: np.ndarray, seen: np.ndarray, first_row: int, table: Table) -> None:
    def refuse(faulty: np.ndarray, fault: str) -> None:
        for row, *cell in np.argwhere(faulty)[:1]:
            place = "".join(f", {table.column_name(int(column))}" for column in cell[:1])
            raise InputError(f"errors {fault} at row {first_row + row}{place}")

    errors = np.where(seen if errors.ndim == 2 else outer(seen), errors, np.float64(0))
    refuse(np.isnan(errors), "is missing, though x is not,")
    refuse(abs(errors) > _LARGEST_ERROR, "is too large to square (make the value NaN instead)")
    own = errors if errors.ndim == 2 else errors.diagonal(0, 1, 2)
    refuse(own < 0, "is negative")
    if errors.ndim == 3:
        with np.errstate(over="ignore"):
            relative = np.clip(errors / (outer(np.sqrt(own)) + 1e-300), -2, 2)
        refuse((abs(relative - relative.mT) > _ROUNDING).any((1, 2)), "is not symmetric")
        refuse(np.linalg.eigvalsh(relative)[:, 0] < -_ROUNDING, "is not positive semidefinite")
