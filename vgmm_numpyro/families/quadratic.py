"""The logarithm of an unnormalised Gaussian, for each component."""

from __future__ import annotations

from jaxtyping import Float

from vgmm_numpyro.arrays import Array
from vgmm_numpyro.families.linalg import whitened_squares
from vgmm_numpyro.values import value


@value
class Quadratic:
    """f_k(x) = peak_k - |root_k^T (x - centre_k)|^2 / 2."""

    peak: Float[Array, "*batch K"]
    centre: Float[Array, "*batch K D"]
    root: Float[Array, "*batch K D D"]

    def __call__(self, x: Float[Array, "D N"]) -> Float[Array, "*batch K N"]:
        return self.peak[..., None] - whitened_squares(x, self.centre, self.root).sum(-2) / 2

    def shifted(self, shift: Float[Array, "*batch K"]) -> Quadratic:
        return Quadratic(self.peak + shift, self.centre, self.root)

    def blurred(self, variance: Float[Array, " D"]) -> Quadratic:
        """The mean of f over independent noise of this variance in each column of x."""
        return self.shifted(-(self.root * self.root).sum(-1) @ variance / 2)
