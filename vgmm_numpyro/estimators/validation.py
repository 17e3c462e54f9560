"""scikit-learn's checks on input, as all the estimators ask for them."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from vgmm_numpyro.data.reading import as_table
from vgmm_numpyro.data.table import Table


def checked_rows(estimator: Any, x: Any, *y: Any, reset: bool) -> Any:
    """`x`, or `x` and `y`. With `reset`, they are the rows to fit."""
    if not reset:
        check_is_fitted(estimator)
    finite = "allow-nan" if estimator.__sklearn_tags__().input_tags.allow_nan else True
    floats = (np.float64, np.float32)
    return validate_data(estimator, x, *y, reset=reset, dtype=floats, ensure_all_finite=finite)


def named_table(estimator: Any, x: np.ndarray) -> Table:
    """Checked rows, with the names that scikit-learn took from their frame."""
    return replace(as_table(x), names=tuple(getattr(estimator, "feature_names_in_", ())) or None)


def seed_from(random_state: Any) -> int:
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31))
