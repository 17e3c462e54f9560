"""The estimators' input: read as `vg.fit` reads it, and then held to scikit-learn's rules."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d

from vgmm_numpyro.data.categories import Categories
from vgmm_numpyro.data.coding import Coder, as_coded_table
from vgmm_numpyro.data.frames import as_array, as_frame
from vgmm_numpyro.data.reading import as_table
from vgmm_numpyro.data.table import UNKNOWN, Table
from vgmm_numpyro.errors import InputError, InputTypeError

_FLOATS = np.float64, np.float32


def rows_to_fit(estimator: Any, x: Any, coder: Coder | None = None) -> Table:
    """Also records the columns on the estimator, as scikit-learn expects."""
    if coder and (as_frame(x) is not None or coder.named):
        table = as_coded_table(x, coder)
    else:
        table = checked_rows(estimator, x)
    estimator._columns, estimator.n_features_in_ = table.names, table.values.shape[1]
    estimator._has_names_of_levels = bool(table.coded)
    vars(estimator).pop("feature_names_in_", None)
    if table.names and all(isinstance(name, str) for name in table.names):
        estimator.feature_names_in_ = np.array(table.names, object)
    return table


def new_rows(estimator: Any, x: Any) -> Any:
    """Rows for a fitted estimator. A frame's columns are matched by name."""
    check_is_fitted(estimator)
    if estimator._has_names_of_levels:  # scikit-learn's checks are for numbers.
        return x
    table = checked_rows(estimator, x, estimator._columns)
    if (found := table.values.shape[1]) != estimator.n_features_in_:
        raise InputError(
            f"X has {found} features, but {type(estimator).__name__} is expecting "
            f"{estimator.n_features_in_} features as input."
        )
    return table


def checked_rows(estimator: Any, x: Any, names: Any = None) -> Table:
    if as_frame(x) is not None or isinstance(x, np.ma.MaskedArray):
        table = as_table(x, names)
        x, names = table.values, table.names
    # scikit-learn's checks take longer than a small prediction, and would pass this as it is.
    if type(x) is np.ndarray and x.ndim == 2 and x.size and x.dtype in _FLOATS:
        with np.errstate(all="ignore"):
            if np.isfinite(x.sum()):
                return Table(x, names)
    gaps = estimator.__sklearn_tags__().input_tags.allow_nan
    with _refusing():
        x = check_array(
            x,
            dtype=_FLOATS,
            ensure_all_finite="allow-nan" if gaps else True,
            estimator=estimator,
            input_name="X",
        )
    return replace(as_table(x), names=names)


def checked_classes(y: Any, n_rows: int) -> np.ndarray:
    if y is None:
        raise InputError("a classifier requires y to be passed, but the target y is None")
    if (y := as_array(y)).shape == (n_rows,) and y.dtype.kind in "iubU":
        return y  # These can only be classes.
    with _refusing():
        y = column_or_1d(y, warn=True)
    if (unknown := Categories.of("y", y, n_rows).codes == UNKNOWN).any():
        raise InputError(
            f"y has no class (NaN) at row {unknown.argmax()}; vg.fit(x, labels=y) takes such rows"
        )
    with _refusing():
        check_classification_targets(check_array(y, dtype=None, ensure_2d=False, input_name="y"))
    return y


@contextmanager
def _refusing() -> Iterator[None]:
    """Give the refusals of scikit-learn's checks our type."""
    try:
        yield
    except (TypeError, ValueError) as error:
        kind = InputTypeError if isinstance(error, TypeError) else InputError
        raise kind(str(error)) from error


def seed_from(random_state: Any) -> int:
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31))
