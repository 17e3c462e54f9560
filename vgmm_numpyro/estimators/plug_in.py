"""The plug-in rule, which takes maximum-likelihood Gaussians as if they were the truth."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from vgmm_numpyro.api.gaussian import Gaussian
from vgmm_numpyro.data.table import Rows, Table
from vgmm_numpyro.distributions.covariance import Form
from vgmm_numpyro.distributions.quadratic import Quadratic
from vgmm_numpyro.errors import InputError
from vgmm_numpyro.support.diagonal import dense
from vgmm_numpyro.support.linalg import log_det
from vgmm_numpyro.support.threads import in_threads

_RIDGE = 1e-8  # of each column's variance. Any less would be lost to rounding.


@dataclass(frozen=True)
class PlugIn:
    weights: np.ndarray
    gaussians: list[Gaussian]
    roots: np.ndarray
    """Each R, where R R^T is the precision that the rule uses."""

    @staticmethod
    def estimate(
        x: Table,
        copies: np.ndarray,
        shares: np.ndarray,
        form: Form,
        owners: Sequence[str],
    ) -> PlugIn:
        """From each row's (N, K) share in each component. `owners` names those for an error."""
        shares = shares * copies[:, None]
        counts, own = shares.sum(0), [Gaussian.estimate(x, sample_weight=w) for w in shares.T]
        scatters = counts[:, None, None] * np.array([each.covariance for each in own])
        gaussians = [
            replace(g, covariance=c)
            for g, c in zip(own, _pooled(form, counts, scatters), strict=True)
        ]
        if form.tied and gaussians[0].is_singular:
            # The limit of a vanishing ridge: a direction with no spread counts only if the classes
            # differ along it, and then it decides.
            total = Gaussian.estimate(x, sample_weight=copies).covariance.diagonal()
            ridge = np.diag(_RIDGE * np.where(total > 0, total, 1))
            [ridge] = _pooled(form, np.ones(1), ridge[None])
            shared = replace(own[0], covariance=gaussians[0].covariance + ridge)
            roots = [shared.precision_root] * len(own)
        else:
            roots = list(map(_precision_root, gaussians, counts, owners, strict=True))
        return PlugIn(counts / counts.sum(), gaussians, np.array(roots))

    def log_joint(self, x: Table) -> np.ndarray:
        """ln p(x, k), less D ln(2 pi) / 2, (N, K)."""
        means = np.array([each.mean for each in self.gaussians])
        roots = self.roots
        density = Quadratic(np.log(self.weights) + log_det(roots) / 2, means - means[0], roots)
        parts = (x.values[rows] for rows in x.slices(x.cells_by_row(len(means))))
        return np.concatenate(
            list(in_threads(lambda part: density(Rows((part - means[0]).T)).T, parts))
        )

    def boundary(self, i: int, j: int, priors: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """(S, c, F), where g_i - g_j = x^T S x + 2 c^T x + F."""

        def terms(k: int) -> tuple[np.ndarray, np.ndarray, float]:
            mean, root = self.gaussians[k].mean, self.roots[k]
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


def _precision_root(gaussian: Gaussian, count: float, owner: str) -> np.ndarray:
    if gaussian.is_singular:
        raise InputError(
            f"the plug-in rule cannot invert a singular covariance: {owner} has {count:.6g} rows "
            f"in {len(gaussian.mean)} columns. It needs more rows than columns, none of them "
            'constant or a combination of others. rule="predictive" does not'
        )
    return gaussian.precision_root
