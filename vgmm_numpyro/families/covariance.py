"""Full, tied, diagonal and spherical covariances, as one Wishart over blocks of the scatter.

Every type stores (K, D, D) matrices. A diagonal one holds D Wisharts of size 1, and a tied or
spherical one repeats each Wishart, across the components or the columns.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from vgmm_numpyro.arrays import Array, namespace, special
from vgmm_numpyro.families.linalg import diagonal, root_of_inverse, safe_cholesky


@dataclass(frozen=True)
class Covariance:
    correlated: bool = True
    across_components: bool = False
    across_columns: bool = False

    def block(self, columns: int) -> int:
        """The size of each Wishart."""
        return columns if self.correlated else 1

    def repeats(self, components: int, columns: int) -> int:
        """How many times each Wishart appears in the (K, D, D) matrices."""
        return (components if self.across_components else 1) * (
            columns if self.across_columns else 1
        )

    def pooled(
        self, count: Float[Array, "*batch K"], scatter: Float[Array, "*batch K D D"]
    ) -> tuple[Float[Array, "*batch K"], Float[Array, "*batch K D D"]]:
        """What the rows add to each Wishart's degrees of freedom and inverse scale."""
        xp, columns = namespace(scatter), scatter.shape[-1]
        if self.across_components:
            count = xp.broadcast_to(count.sum(-1, keepdims=True), count.shape)
            scatter = xp.broadcast_to(scatter.sum(-3, keepdims=True), scatter.shape)
        if self.across_columns:
            count, scatter = count * columns, diagonal(scatter).sum(-1)[..., None, None]
        return count, scatter if self.correlated else scatter * xp.eye(columns)

    def free_entries(self, matrices: Float[Array, "K D D"]) -> Array:
        """(K, D, D) if full, (1, D, D) if tied, (K, D) if diagonal and (K, 1) if spherical."""
        matrices = matrices[:1] if self.across_components else matrices
        if self.correlated:
            return matrices
        return diagonal(matrices)[:, :1] if self.across_columns else diagonal(matrices)

    def matrices(self, free: Array, shape: tuple[int, ...]) -> Float[Array, "K D D"]:
        """The inverse of `free_entries`."""
        xp = namespace(free)
        return xp.broadcast_to(
            free if self.correlated else free[..., None] * xp.eye(shape[-1]), shape
        )

    def root(self, matrices: Float[Array, "... D D"]) -> Float[Array, "... D D"]:
        """Cholesky factors of matrices of this type."""
        return safe_cholesky(matrices) if self.correlated else _of_diagonal(matrices, 0.5)

    def root_of_inverse(self, matrices: Float[Array, "... D D"]) -> Float[Array, "... D D"]:
        return root_of_inverse(matrices) if self.correlated else _of_diagonal(matrices, -0.5)

    def half_dofs(self, dof: Float[Array, "..."], columns: int) -> Float[Array, "... D"]:
        """The arguments of the multivariate gamma function, for all the blocks."""
        return (dof[..., None] - np.arange(columns) % self.block(columns)) / 2

    def log_normaliser(
        self, dof: Float[Array, "..."], log_det_scale: Float[Array, "..."], columns: int
    ) -> Float[Array, "..."]:
        """-ln B(W, nu) of PRML B.79, less the power of pi, which always cancels."""
        log_gamma = special(dof).gammaln(self.half_dofs(dof, columns)).sum(-1)
        return log_gamma + dof / 2 * (log_det_scale + columns * math.log(2))


def _of_diagonal(matrices: Float[Array, "... D D"], power: float) -> Float[Array, "... D D"]:
    return diagonal(matrices)[..., None] ** power * namespace(matrices).eye(matrices.shape[-1])


COVARIANCES = {
    "full": Covariance(),
    "tied": Covariance(across_components=True),
    "diagonal": Covariance(correlated=False),
    "spherical": Covariance(correlated=False, across_columns=True),
    "tied_spherical": Covariance(correlated=False, across_components=True, across_columns=True),
}
CHOSEN_AMONG = ("full", "tied", "diagonal", "spherical")
"""The types that "auto" tries."""
