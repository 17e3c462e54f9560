"""The likeliest component of many rows, from float32 wherever that cannot change the answer."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from vgmm_numpyro.data.table import UNKNOWN, Rows, Table
from vgmm_numpyro.distributions.student_t import StudentT
from vgmm_numpyro.parts.predictive import Predictive
from vgmm_numpyro.support import linalg
from vgmm_numpyro.support.arrays import Array, Int
from vgmm_numpyro.support.threads import in_threads
from vgmm_numpyro.support.values import map_arrays

_FEWEST_CELLS, _FEWEST_COLUMNS = 2**17, 6  # With fewer, float64 is as quick.
_ROUNDING = 8 * float(np.finfo(np.float32).eps)
_MOST_ERROR, _WIDEST_ROOT = 1e-2, 1e15


def screened_labels(law: Predictive, table: Table) -> Int[Array, " N"] | None:
    """Where `law.log_joint` is largest, or UNKNOWN if that is in doubt. None if no quicker."""
    plain = not (table.has_gaps or table.extras or table.group is not None)
    large = table.values.size >= _FEWEST_CELLS and table.n_columns >= _FEWEST_COLUMNS
    if not (plain and large and isinstance(own := law.components, StudentT)) or own.independent:
        return None
    origin, norms = law.weights[:, 0] @ own.mean, np.sqrt(linalg.row_squares(own.root))
    # Whitening sums terms up to norms . reach, for each deviation that a row lies from a centre.
    # So a logit is off by at most `error` times its depth below the peak, plus D.
    reach = np.sqrt(linalg.diagonal(own.scale)) + 2 * np.abs(own.mean - origin)
    error = _ROUNDING * np.vecdot(norms, reach).max()
    if error > _MOST_ERROR or np.abs(np.log(norms)).max() > np.log(_WIDEST_ROOT):
        return None
    rough = replace(own, mean=np.float32(own.mean - origin), root=map_arrays(np.float32, own.root))
    rough_law = replace(law, components=rough)
    ceiling = np.abs(law.log_joint(Rows(own.mean.T)).diagonal()).max() + table.n_columns

    def labels(rows: slice) -> Array:
        x = np.empty(table.values[rows].shape, np.float32)
        with np.errstate(all="ignore"):  # A row that overflows is in doubt.
            found = rough_law.log_joint(Rows(np.subtract(table.values[rows], origin, out=x).T))
            top = found.max(0)
            close = found >= top - 2 * error * (ceiling + np.abs(top))
        count, place = tally @ close
        return np.where((count == 1) & np.isfinite(found.min(0)), place.astype(np.intp), UNKNOWN)

    tally = linalg.with_ones(np.arange(len(own.mean), dtype=np.float32)[None])
    return np.concatenate(list(in_threads(labels, table.slices(table.cells_by_row(len(own.mean))))))
