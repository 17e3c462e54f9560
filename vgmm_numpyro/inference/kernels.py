"""The pass's arithmetic on one block of rows. The same lines run on NumPy and under `jit`."""

from __future__ import annotations

import math
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from vgmm_numpyro.arrays import Array, namespace
from vgmm_numpyro.families.linalg import stacked_product
from vgmm_numpyro.families.quadratic import Quadratic
from vgmm_numpyro.values import value

# The largest error in a logit, or relative error in a variance, that raw moments may cause.
ACCURACY = {"float64": 1e-10, "float32": 1e-3}


@cache
def pair_indices(size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows and columns of a matrix's upper triangle, and each entry's place in that list."""
    first, second = np.triu_indices(size)
    place = np.empty((size, size), dtype=np.intp)
    place[first, second] = place[second, first] = np.arange(len(first))
    return first, second, place


@value
class Block:
    """Rows laid out as columns [1, x]. Padding has weight 0."""

    rows: Float[Array, "D+1 B"]
    weight: Float[Array, " B"]

    @cached_property
    def pairs(self) -> Float[Array, "P B"]:
        """The upper triangle of [1, x][1, x]^T."""
        first, second, _ = pair_indices(len(self.rows))
        return self.rows[first] * self.rows[second]


class Sums(NamedTuple):
    """What a block adds to the pass."""

    moments: Array
    entropy: Float[Array, "*batch K"]
    evidence: Float[Array, "*batch"]
    """sum_n ln sum_k rho_nk: the rows' share of the ELBO."""


@value
class Expanded:
    """Linear in the products of pairs of columns, so logits and moments are a product each."""

    coefficients: Float[Array, "*batch K P"]

    @staticmethod
    def of(log_rho: Quadratic) -> Expanded:
        lifted = np.concatenate([-log_rho.centre[..., None, :] @ log_rho.root, log_rho.root], -2)
        first, second, _ = pair_indices(lifted.shape[-2])
        halves = np.where(first == second, -0.5, -1.0)
        coefficients = (lifted @ lifted.mT)[..., first, second] * halves
        coefficients[..., 0] += log_rho.peak
        return Expanded(coefficients)

    def __call__(self, block: Block) -> Sums:
        logits = stacked_product(self.coefficients, block.pairs)
        shares, entropy, evidence = _assign(logits, block.weight)
        return Sums(stacked_product(shares, block.pairs.T), entropy, evidence)

    def unpack(self, moments: np.ndarray) -> tuple[np.ndarray, Array]:
        """The moments as (D+1, D+1) matrices, and the points that they are taken about."""
        return moments[..., pair_indices(math.isqrt(2 * moments.shape[-1]))[2]], 0.0


@value
class Centred:
    """Subtracts each component's centre first: accurate far from the origin, and lean if wide."""

    log_rho: Quadratic

    def __call__(self, block: Block) -> Sums:
        shares, entropy, evidence = _assign(self.log_rho(block.rows[1:]), block.weight)
        return Sums(moments_about(self.log_rho.centre, block.rows, shares), entropy, evidence)

    def unpack(self, moments: np.ndarray) -> tuple[np.ndarray, Array]:
        return moments, self.log_rho.centre


Kernel = Expanded | Centred


def choose_kernel(log_rho: Quadratic, dtype: str, widest_expansion: int) -> Kernel:
    """The quicker kernel, unless raw moments would cancel."""
    # Expanding halves the work for each component, at a cost that all of them share.
    expansion_pays = log_rho.centre.shape[-1] <= min(widest_expansion, 16 * log_rho.peak.size)
    if expansion_pays and expansion_error(log_rho, dtype) < ACCURACY[dtype]:
        return Expanded.of(log_rho)
    return Centred(log_rho)


def expansion_error(log_rho: Quadratic, dtype: str, reach: Array = None) -> float:
    """The rounding error of an expanded logit, near the component where it is worst.

    `reach` is the size of each component's rows in each column, if that is known.
    """
    reach = np.abs(log_rho.centre) + 1 if reach is None else reach
    squares = np.vecdot(log_rho.root, log_rho.root) * reach**2
    return float(np.finfo(dtype).eps) * float(squares.sum(-1).max())


def moments_about(
    origin: Float[Array, "*batch K D"],
    rows: Float[Array, "D+1 B"],
    shares: Float[Array, "*batch K B"],
) -> Float[Array, "*batch K D+1 D+1"]:
    xp = namespace(rows)
    centred = rows - xp.concatenate([xp.zeros_like(origin[..., :1]), origin], axis=-1)[..., None]
    centred *= xp.sqrt(shares)[..., None, :]
    return centred @ centred.mT


def _assign(logits: Float[Array, "*batch K B"], weight: Array) -> tuple[Array, Array, Array]:
    """Weighted responsibilities, their entropy and the evidence. On NumPy it reuses `logits`."""
    xp = namespace(logits)
    top = logits.max(-2, keepdims=True)
    logits -= top
    # The floor keeps exp() off its slow subnormal path, and 0 * -inf out of the entropy.
    logits = xp.maximum(logits, 0.9 * math.log(xp.finfo(logits.dtype).tiny))
    shares = xp.exp(logits)
    total = shares.sum(-2, keepdims=True)
    shares *= weight / total
    log_total = xp.log(total)
    logits -= log_total
    return shares, -xp.vecdot(shares, logits), ((top + log_total) * weight).sum((-2, -1))
