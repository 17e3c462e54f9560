"""The forms of covariance. Each is the same Wishart, over its own blocks of the scatter.

A form's matrices always act as a (K, D, D) array, but store only what is free: diagonal ones are a
`Diagonal`, and what is shared among components or columns is broadcast.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from vgmm_numpyro.support.arrays import Array, Float, namespace
from vgmm_numpyro.support.diagonal import Diagonal, dense, if_diagonal
from vgmm_numpyro.support.linalg import diagonal, outer


@dataclass(frozen=True)
class Full:
    """Each component has a matrix of its own. The other forms restrict this one."""

    correlated: ClassVar[bool] = True
    tied: ClassVar[bool] = False
    """Whether the components share one matrix."""
    isotropic: ClassVar[bool] = False
    """Whether the columns share one variance, and so must share their unit."""

    def block_size(self, columns: int) -> int:
        """The size of each Wishart."""
        return columns

    def copies(self, columns: int) -> int:
        """How many times each Wishart stands along the diagonal."""
        return columns if self.isotropic else 1

    def stored(self, matrices: Float[Array, "... D D"]) -> Array:
        """The entries that this form keeps."""
        return dense(matrices)

    def outer(self, vectors: Float[Array, "... D"]) -> Array:
        return outer(vectors)

    def pooled(self, count: Float[Array, "*batch K"], scatter: Array) -> tuple[Array, Array]:
        """What the rows add to each distinct Wishart's degrees of freedom and inverse scale."""
        if not self.tied:
            return count, scatter
        return count.sum(-1, keepdims=True), summed_over_components(scatter)

    def free_entries(self, matrices: Float[Array, "... K D D"]) -> Array:
        """(K, D, D) if full, (1, D, D) if tied, (K, D) if diagonal and (K, 1) if spherical."""
        return matrices[..., :1, :, :] if self.tied else matrices

    def matrices(self, free: Array, shape: tuple[int, ...]) -> Array:
        """The inverse of `free_entries`, for components whose means have this shape."""
        return namespace(free).broadcast_to(free, (*shape, shape[-1]))


class Tied(Full):
    tied = True


class Uncorrelated(Full):
    """A Wishart of size 1, which is a gamma distribution, for each column."""

    correlated = False

    def block_size(self, columns: int) -> int:
        return 1

    def stored(self, matrices: Array) -> Diagonal:
        return Diagonal(diagonal(matrices))

    def outer(self, vectors: Array) -> Diagonal:
        return Diagonal(vectors * vectors)

    def free_entries(self, matrices: Array) -> Array:
        return diagonal(matrices)[..., : 1 if self.tied else None, : 1 if self.isotropic else None]

    def matrices(self, free: Array, shape: tuple[int, ...]) -> Diagonal:
        return Diagonal(namespace(free).broadcast_to(free, shape))


class Spherical(Uncorrelated):
    isotropic = True

    def pooled(self, count: Array, scatter: Array) -> tuple[Array, Array]:
        count, scatter = super().pooled(count, scatter)
        squares = diagonal(scatter)
        total = self.matrices(squares.sum(-1, keepdims=True), squares.shape)
        return count * squares.shape[-1], total


class TiedSpherical(Spherical):
    tied = True


@if_diagonal(lambda entries: Diagonal(entries.sum(-2, keepdims=True)))
def summed_over_components(matrices: Float[Array, "... K D D"]) -> Float[Array, "... 1 D D"]:
    return matrices.sum(-3, keepdims=True)


Form = Full
LOW_RANK = "low_rank"
FORMS: dict[str, Form] = {
    "full": Full(),
    "tied": Tied(),
    "diagonal": Uncorrelated(),
    "spherical": Spherical(),
    "tied_spherical": TiedSpherical(),
    LOW_RANK: Uncorrelated(),  # That is the form of its noise.
}
