"""The pass's arithmetic on one block of rows. The same lines run on NumPy and under `jit`."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import field
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from vgmm_numpyro.arrays import Array, namespace
from vgmm_numpyro.families import expansion
from vgmm_numpyro.families.expansion import ACCURACY, pair_indices
from vgmm_numpyro.families.gaps import Gaps
from vgmm_numpyro.families.linalg import stacked_product
from vgmm_numpyro.families.quadratic import Quadratic
from vgmm_numpyro.mixture.labels import allowed
from vgmm_numpyro.values import STATIC, value


@value
class Block:
    """Rows laid out as columns [1, x]. Padding has weight 0, and gaps hold 0.

    With groups or gaps, they come in U equal runs, each of one group and one pattern of gaps.
    """

    rows: Float[Array, "D+1 B"]
    weight: Float[Array, " B"]
    slots: Int[Array, "B 2"] = None
    gaps: Int[Array, "U M"] = None
    """Places in [1, x], padded with -1."""
    gap_blur: Float[Array, "U M"] = None
    diagonal: bool = field(default=False, metadata=STATIC)

    @cached_property
    def pairs(self) -> Float[Array, "P B"]:
        """The upper triangle of [1, x][1, x]^T."""
        return expansion.pairs(self.rows, self.diagonal)


class Sums(NamedTuple):
    """What a block adds to the pass."""

    moments: Array
    entropy: Float[Array, "*batch K"]
    evidence: Float[Array, "*batch"]
    """sum_n ln sum_k rho_nk: the rows' share of the ELBO."""


class Kernel(ABC):
    """ln rho as a quadratic form in y = [1, x - origin_k], and the sums of r y y^T."""

    curvature: Float[Array, "*batch K D+1 D+1"]
    """Minus the Hessian in y. Only gaps need it."""
    _AXES: ClassVar[str]

    def __call__(
        self, block: Block, tilt: Float[Array, "*batch K U D+1"] = None, moments: bool = True
    ) -> tuple[Sums, Float[Array, "*batch K U D+1"]]:
        """`tilt` adds a linear term for each run, and asks for each run's sum of r y.

        Without `moments`, the (K, B) shares come back instead, for others to sum.
        """
        y = self._lifted(block)
        logits, gaps = self._logits(block, y), None
        if tilt is not None:
            logits += self._along(tilt[..., None, :], y).reshape(logits.shape)
        if block.gaps is not None:
            gaps = Gaps.of(block.gaps, self.curvature, block.gap_blur)
            fill, gain = self._best_fill(gaps, y, tilt)
            logits += gain.reshape(logits.shape)
        if block.slots is not None:
            logits = namespace(y).where(allowed(block.slots, logits.shape[-2]), logits, -np.inf)

        shares, entropy, evidence = _assign(logits, block.weight)
        if not moments:
            return Sums(0 * entropy, entropy, evidence), shares
        sums, by_run = self._moments(block, y, shares), None
        if tilt is not None:
            by_run = self._against(shares.reshape(*tilt.shape[:-1], 1, -1), y)[..., 0, :]
        if gaps is not None:
            second, first = self._moments_of_gaps(block, y, shares, gaps, fill)
            sums, by_run = sums + self.packed(second), by_run if tilt is None else by_run + first
        return Sums(sums, entropy, evidence), by_run

    def _best_fill(self, gaps: Gaps, y: Array, tilt: Array) -> tuple[Array, Array]:
        """The gaps' conditional means, (K, U, M, R), and what integrating over them adds to ln rho.

        `Quadratic.residuals` does this row by row. Here a run shares the work, without copies.
        """
        slope = -self._along(self.curvature[..., gaps.columns, :], y)
        if tilt is not None:
            slope += gaps.picks(y.shape[-2]) @ tilt[..., None]
        fill = gaps.covariance @ slope
        return fill, gaps.log_volume[..., None] + (fill * slope).sum(-2) / 2

    def _moments_of_gaps(
        self, block: Block, y: Array, shares: Array, gaps: Gaps, fill: Array
    ) -> tuple[Float[Array, "*batch K D+1 D+1"], Float[Array, "*batch K U D+1"]]:
        """What the gaps add to the sum of r y y^T, and to each run's sum of r y."""
        picks, shares = gaps.picks(y.shape[-2]), shares.reshape(*fill.shape[:-2], 1, -1)
        weighted = shares * fill
        # The summary blurs every cell afterwards, and a gap was never rounded.
        unblur = block.gap_blur[..., None] * np.eye(fill.shape[-2], dtype=y.dtype)
        among_gaps = weighted @ fill.mT + shares.sum(-1, keepdims=True) * (gaps.covariance - unblur)
        gap_rows = self._against(weighted, y) + among_gaps @ picks / 2
        half = picks.reshape(-1, y.shape[-2]).T @ _merged_runs(gap_rows)
        return half + half.mT, (weighted.sum(-1)[..., None, :] @ picks)[..., 0, :]

    def _along(self, forms: Float[Array, "*batch K U F D+1"], y: Array) -> Array:
        """Each run's linear forms at its rows, (K, U, F, R)."""
        runs = y.reshape(*y.shape[:-1], forms.shape[-3], -1)
        return namespace(y).einsum(f"...kufa,{self._AXES}->...kufr", forms, runs)

    def _against(self, factors: Float[Array, "*batch K U F R"], y: Array) -> Array:
        """Each run's sums of its rows times these factors, (K, U, F, D+1)."""
        runs = y.reshape(*y.shape[:-1], factors.shape[-3], -1)
        return namespace(y).einsum(f"...kufr,{self._AXES}->...kufa", factors, runs)

    @property
    @abstractmethod
    def origin(self) -> Array: ...

    @property
    @abstractmethod
    def peaks(self) -> Float[Array, "*batch K"]:
        """A view of the constant term of each logit."""

    @abstractmethod
    def unpacked(self, moments: Array) -> Float[Array, "*batch K D+1 D+1"]: ...

    @abstractmethod
    def packed(self, matrices: Float[Array, "*batch K D+1 D+1"]) -> Array: ...

    @abstractmethod
    def _lifted(self, block: Block) -> Array:
        """y, with 0 in the gaps."""

    @abstractmethod
    def _logits(self, block: Block, y: Array) -> Float[Array, "*batch K B"]: ...

    @abstractmethod
    def _moments(self, block: Block, y: Array, shares: Array) -> Array: ...


@value
class Expanded(Kernel):
    """Linear in the products of pairs of columns, so logits and moments are a product each."""

    coefficients: Float[Array, "*batch K P"]
    curvature: Float[Array, "*batch K D+1 D+1"] = None
    diagonal: bool = field(default=False, metadata=STATIC)
    """Whether products of two different columns are left out. Their moments are then junk."""
    _AXES = "aur"

    @staticmethod
    def of(log_rho: Quadratic, gaps: bool = False, diagonal: bool = False) -> Expanded:
        curvature = expansion.form(log_rho.centre, log_rho.root)
        coefficients = expansion.coefficients(curvature, diagonal) / -2
        coefficients[..., 0] += log_rho.peak
        return Expanded(coefficients, curvature if gaps else None, diagonal)

    @property
    def origin(self) -> Array:
        return 0.0

    @property
    def peaks(self) -> Array:
        return self.coefficients[..., 0]

    def unpacked(self, moments: Array) -> Array:
        pairs = moments.shape[-1]
        size = (pairs + 1) // 2 if self.diagonal else math.isqrt(2 * pairs)
        return moments.take(pair_indices(size, self.diagonal)[2], axis=-1)

    def packed(self, matrices: Array) -> Array:
        return matrices[..., *pair_indices(matrices.shape[-1], self.diagonal)[:2]]

    def _lifted(self, block: Block) -> Array:
        return block.rows

    def _logits(self, block: Block, y: Array) -> Array:
        return stacked_product(self.coefficients, block.pairs)

    def _moments(self, block: Block, y: Array, shares: Array) -> Array:
        return stacked_product(shares, block.pairs.T)


@value
class Centred(Kernel):
    """Subtracts each component's centre first: accurate far from the origin, and lean if wide."""

    log_rho: Quadratic
    curvature: Float[Array, "*batch K D+1 D+1"] = None
    _AXES = "...kaur"

    @staticmethod
    def of(log_rho: Quadratic, gaps: bool = False) -> Centred:
        border = [(0, 0)] * log_rho.peak.ndim + [(1, 0)] * 2
        shared = Quadratic(log_rho.peak, log_rho.centre, log_rho.root)
        return Centred(shared, np.pad(log_rho.precision, border) if gaps else None)

    @property
    def origin(self) -> Array:
        return self.log_rho.centre

    @property
    def peaks(self) -> Array:
        return self.log_rho.peak

    def unpacked(self, moments: Array) -> Array:
        return moments

    def packed(self, matrices: Array) -> Array:
        return matrices

    def _lifted(self, block: Block) -> Array:
        y = about(self.origin, block.rows)
        if block.gaps is not None:
            seen = (block.gaps[..., None] != np.arange(len(block.rows))).all(-2)
            y *= seen.T.repeat(y.shape[-1] // len(seen), axis=1)
        return y

    def _logits(self, block: Block, y: Array) -> Array:
        white = self.log_rho.root.mT @ y[..., 1:, :]
        white *= white
        return self.peaks[..., None] - white.sum(-2) / 2

    def _moments(self, block: Block, y: Array, shares: Array) -> Array:
        return second_moments(y, shares)


def choose_kernel(
    log_rho: Quadratic, dtype: str, widest_expansion: int, gaps: bool, diagonal: bool
) -> Kernel:
    """The quicker kernel, unless raw moments would cancel."""
    # Expanding halves the work for each component, at a cost that all of them share.
    pays = diagonal or log_rho.centre.shape[-1] <= min(widest_expansion, 16 * log_rho.peak.size)
    if pays and expansion_error(log_rho, dtype) < ACCURACY[dtype]:
        return Expanded.of(log_rho, gaps, diagonal)
    return Centred.of(log_rho, gaps)


def expansion_error(log_rho: Quadratic, dtype: str) -> float:
    """The rounding error of an expanded logit. Scaled rows lie within about 1 of their centre."""
    return expansion.error(log_rho.root, np.abs(log_rho.centre) + 1, dtype)


def about(origin: Float[Array, "*batch K D"], rows: Float[Array, "D+1 B"]) -> Array:
    """[1, x - origin_k] for each component, (K, D+1, B)."""
    xp = namespace(rows)
    return rows - xp.concatenate([xp.zeros_like(origin[..., :1]), origin], axis=-1)[..., None]


def second_moments(y: Float[Array, "*batch K D+1 B"], shares: Array) -> Array:
    rooted = y * namespace(y).sqrt(shares)[..., None, :]
    return rooted @ rooted.mT


def _merged_runs(array: Float[Array, "*batch K U M A"]) -> Float[Array, "*batch K U*M A"]:
    return array.reshape(*array.shape[:-3], -1, array.shape[-1])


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
