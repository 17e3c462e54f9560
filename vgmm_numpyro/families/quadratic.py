"""The logarithm of an unnormalised Gaussian, for each component."""

from __future__ import annotations

from jaxtyping import Float

from vgmm_numpyro.arrays import Array
from vgmm_numpyro.families.linalg import squared_distances
from vgmm_numpyro.values import value


@value
class Quadratic:
    """f_k(x) = peak_k - |root_k^T (x - centre_k)|^2 / 2."""

    peak: Float[Array, "*batch K"]
    centre: Float[Array, "*batch K D"]
    root: Float[Array, "*batch K D D"]

    def __call__(self, x: Float[Array, "D N"]) -> Float[Array, "*batch K N"]:
        return self.peak[..., None] - squared_distances(x, self.centre, self.root) / 2

    def shifted(self, shift: Float[Array, "*batch K"]) -> Quadratic:
        return Quadratic(self.peak + shift, self.centre, self.root)
