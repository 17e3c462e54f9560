"""Complete rows that labels fix to one component each, whose summary therefore never changes."""

from __future__ import annotations

import numpy as np

from vgmm_numpyro.arrays import Array
from vgmm_numpyro.families.quadratic import Quadratic
from vgmm_numpyro.inference.rows import Rows, Sweeping
from vgmm_numpyro.mixture.summary import Summary
from vgmm_numpyro.values import copies, take


def with_labels_in_mind(rows: Rows) -> Sweeping:
    table = rows.source.table
    if table.slots is None or table.has_gaps:
        return rows
    fixed = all(table.from_all((table.slots[:, 1] == table.slots[:, 0] + 1).all()))
    return _FixedRows(rows) if fixed else rows


class _FixedRows:
    def __init__(self, rows: Rows) -> None:
        self.source, self.count, self.total = rows.source, rows.count, rows.total
        self._rows = rows
        self._summary: Summary | None = None

    def sweep(self, log_rho: Quadratic) -> tuple[Summary, Array]:
        batched = log_rho.peak.ndim > 1
        if self._summary is None:
            self._summary, _ = self._rows.sweep(take(log_rho, 0) if batched else log_rho)
        evidence = np.trace(self._summary.agreement(log_rho), axis1=-2, axis2=-1)
        return copies(self._summary, len(evidence)) if batched else self._summary, evidence

    def missed(self, log_rho: Quadratic) -> Array:
        return self._rows.missed(log_rho)
