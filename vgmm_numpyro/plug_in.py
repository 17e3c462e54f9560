"""The plug-in rule, which takes maximum-likelihood Gaussians as if they were the truth."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from vgmm_numpyro.data.table import Table, row_slices
from vgmm_numpyro.errors import InputError
from vgmm_numpyro.families.covariance import Covariance
from vgmm_numpyro.families.linalg import log_det
from vgmm_numpyro.families.quadratic import Quadratic
from vgmm_numpyro.gaussian import Gaussian
from vgmm_numpyro.inference.rowwise import cells_by_row
from vgmm_numpyro.threads import in_threads


@dataclass(frozen=True)
class PlugIn:
    weights: np.ndarray
    gaussians: list[Gaussian]

    @staticmethod
    def estimate(
        x: Table,
        copies: np.ndarray,
        shares: np.ndarray,
        structure: Covariance,
        owners: Sequence[str],
    ) -> PlugIn:
        """From each row's (N, K) share in each component. `owners` names those for an error."""
        shares = shares * copies[:, None]
        counts, own = shares.sum(0), [Gaussian.estimate(x, sample_weight=w) for w in shares.T]
        scatters = counts[:, None, None] * np.array([each.covariance for each in own])
        dofs, scatters = structure.pooled(counts, scatters)
        gaussians = [
            replace(g, covariance=s / n) for g, s, n in zip(own, scatters, dofs, strict=True)
        ]
        for gaussian, count, owner in zip(gaussians, counts, owners, strict=True):
            if gaussian.is_singular:
                subject = f"{owner} has {count:.6g} rows"
                if structure.across_components:
                    subject = f"there are {counts.sum():.6g} rows about {len(counts)} means"
                raise InputError(
                    f"the plug-in rule cannot invert a singular covariance: {subject} in "
                    f"{x.values.shape[1]} columns. It needs more rows than columns, none "
                    'of them constant or a combination of others. rule="predictive" does not'
                )
        return PlugIn(counts / counts.sum(), gaussians)

    def log_joint(self, x: np.ndarray) -> np.ndarray:
        """ln p(x, k), less D ln(2 pi) / 2, (N, K)."""
        means = np.array([each.mean for each in self.gaussians])
        roots = np.array([each.precision_root for each in self.gaussians])
        density = Quadratic(np.log(self.weights) + log_det(roots) / 2, means - means[0], roots)
        parts = row_slices(len(x), cells_by_row(means, gaps=False))
        return np.concatenate(
            list(in_threads(lambda part: density((x[part] - means[0]).T).T, parts))
        )

    def boundary(self, i: int, j: int, priors: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """(S, c, F), where g_i - g_j = x^T S x + 2 c^T x + F."""

        def terms(k: int) -> tuple[np.ndarray, np.ndarray, float]:
            mean, root = self.gaussians[k].mean, self.gaussians[k].precision_root
            white = mean @ root
            return (
                root @ root.T,
                -root @ white,
                white @ white - log_det(root) - 2 * np.log(priors[k]),
            )

        (s_i, c_i, f_i), (s_j, c_j, f_j) = terms(i), terms(j)
        return s_i - s_j, c_i - c_j, float(f_i - f_j)
