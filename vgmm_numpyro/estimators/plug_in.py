"""The plug-in rule, which takes maximum-likelihood Gaussians as if they were the truth."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vgmm_numpyro.api.gaussian import Gaussian, matrix_ranks, moments_of_rows
from vgmm_numpyro.api.rowwise import require_within_reach
from vgmm_numpyro.data.table import Names, Rows, Table
from vgmm_numpyro.distributions.covariance import Form
from vgmm_numpyro.distributions.quadratic import Quadratic
from vgmm_numpyro.errors import InputError
from vgmm_numpyro.support.diagonal import dense
from vgmm_numpyro.support.linalg import log_det, root_of_inverse
from vgmm_numpyro.support.threads import in_threads

_RIDGE = 1e-8  # of each column's variance. Any less would be lost to rounding.


@dataclass(frozen=True)
class PlugIn:
    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray
    roots: np.ndarray
    """Each R, where R R^T is the precision that the rule uses."""
    columns: Names | None

    @staticmethod
    def estimate(x: Table, shares: np.ndarray, form: Form, owners: Sequence[str]) -> PlugIn:
        """From each row's (K, N) share in each component. `owners` names those for an error."""

        def moments(share: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
            (own,) = share.nonzero()
            return moments_of_rows(Table(x.values[own], x.names, share[own] * copies[own]))

        copies = x.copies
        counts, means, scatters = map(np.array, zip(*map(moments, shares), strict=True))
        used = covariances = _pooled(form, counts, scatters)
        singular = matrix_ranks(covariances) < x.n_columns
        if singular.any() and form.tied:
            # The limit of a vanishing ridge: a direction with no spread counts only if the classes
            # differ along it, and then it decides.
            total = moments_of_rows(x)[2].diagonal() / x.count
            ridge = np.diag(_RIDGE * np.where(total > 0, total, 1))
            used = covariances + _pooled(form, np.ones(1), ridge[None])
        elif singular.any():
            k = int(singular.argmax())
            raise InputError(
                "the plug-in rule cannot invert a singular covariance: "
                f"{owners[k]} has {counts[k]:.6g} rows in "
                f"{x.n_columns} columns. It needs more rows than columns, none of them constant "
                'or a combination of others. rule="predictive" does not'
            )
        return PlugIn(counts / counts.sum(), means, covariances, root_of_inverse(used), x.names)

    @cached_property
    def gaussians(self) -> list[Gaussian]:
        pairs = zip(self.means, self.covariances, strict=True)
        return [Gaussian(mean, covariance, self.columns) for mean, covariance in pairs]

    def log_joint(self, x: Table) -> np.ndarray:
        """ln p(x, k), less D ln(2 pi) / 2, (N, K)."""
        means, roots = self.means, self.roots
        density = Quadratic(np.log(self.weights) + log_det(roots) / 2, means - means[0], roots)

        def of_some(rows: slice) -> np.ndarray:
            with np.errstate(all="ignore"):
                logits = density(Rows((x.values[rows] - means[0]).T))
            require_within_reach(logits, x, rows)
            return np.asarray(logits.T)

        return np.concatenate(list(in_threads(of_some, x.slices(x.cells_by_row(len(means))))))

    def boundary(self, i: int, j: int, priors: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """(S, c, F), where g_i - g_j = x^T S x + 2 c^T x + F."""

        def terms(k: int) -> tuple[np.ndarray, np.ndarray, float]:
            mean, root = self.means[k], self.roots[k]
            white = mean @ root
            return (
                root @ root.T,
                -root @ white,
                white @ white - log_det(root) - 2 * np.log(priors[k]),
            )

        (s_i, c_i, f_i), (s_j, c_j, f_j) = terms(i), terms(j)
        return s_i - s_j, c_i - c_j, float(f_i - f_j)


def _pooled(form: Form, counts: np.ndarray, scatters: np.ndarray) -> np.ndarray:
    """Each component's covariance."""
    dofs, pooled = form.pooled(counts, form.stored(scatters))
    return np.broadcast_to(dense(pooled / dofs[:, None, None]), scatters.shape)
