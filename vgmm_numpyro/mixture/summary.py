"""All that the updates need to know about the rows."""

from __future__ import annotations

import numpy as np
from jaxtyping import Float

from vgmm_numpyro.arrays import Array, namespace
from vgmm_numpyro.families.linalg import outer
from vgmm_numpyro.values import value

_TINY, _EPS = float(np.finfo(np.float64).tiny), float(np.finfo(np.float64).eps)


@value
class Summary:
    """N_k, xbar_k and N_k S_k of PRML 10.51 to 10.53, and -sum_n r_nk ln r_nk."""

    count: Float[Array, "*batch K"]
    mean: Float[Array, "*batch K D"]
    scatter: Float[Array, "*batch K D D"]
    entropy: Float[Array, "*batch K"]

    @staticmethod
    def from_moments(
        moments: Float[Array, "*batch K D+1 D+1"],
        origin: Float[Array, "*batch K D"],
        entropy: Float[Array, "*batch K"],
    ) -> Summary:
        """From the sums of r_nk y y^T, where y = [1, x_n - origin_k]."""
        count = moments[..., 0, 0]
        offset = moments[..., 0, 1:] / namespace(count).maximum(count, _TINY)[..., None]
        scatter = moments[..., 1:, 1:] - count[..., None, None] * outer(offset)
        # Where that subtraction cancels, its rounding must not leave a negative variance.
        scatter += moments[..., 1:, 1:] * (4 * _EPS * offset.shape[-1] * np.eye(offset.shape[-1]))
        return Summary(count, origin + offset, scatter, entropy)

    def merged(self, other: Summary) -> Summary:
        """The summary of both sets of rows."""
        count = self.count + other.count
        share = other.count / namespace(count).maximum(count, _TINY)
        offset = other.mean - self.mean
        between = (self.count * share)[..., None, None] * outer(offset)
        return Summary(
            count,
            self.mean + share[..., None] * offset,
            self.scatter + other.scatter + between,
            self.entropy + other.entropy,
        )

    def blurred(self, variance: Float[Array, " D"]) -> Summary:
        """The summary of the same rows with independent noise of this variance in each column."""
        noise = self.count[..., None, None] * namespace(variance).diag(variance)
        return Summary(self.count, self.mean, self.scatter + noise, self.entropy)

    def scaled(self, copies: float) -> Summary:
        """The summary of so many copies of the rows."""
        return Summary(self.count * copies, self.mean, self.scatter * copies, self.entropy * copies)


def active(count: Float[Array, " K"]) -> np.ndarray:
    """The components that hold at least half a row, or the largest if none does."""
    return np.flatnonzero(count >= min(0.5, count.max()))
