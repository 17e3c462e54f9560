"""The E-step's arithmetic for Gaussians, on one block of rows."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import field
from typing import ClassVar

import numpy as np

from vgmm_numpyro.data.table import Table
from vgmm_numpyro.distributions.gaps import Gaps
from vgmm_numpyro.distributions.moments import Moments
from vgmm_numpyro.distributions.quadratic import Quadratic
from vgmm_numpyro.parts.block import Block
from vgmm_numpyro.parts.components.gaussian import expansion, sparse
from vgmm_numpyro.parts.interfaces import Collect, Kernel
from vgmm_numpyro.support.arrays import Array, Float, namespace
from vgmm_numpyro.support.diagonal import Diagonal, dense
from vgmm_numpyro.support.linalg import (
    gram,
    one_hot,
    rows_at,
    squared_distances,
    stacked_product,
)
from vgmm_numpyro.support.values import STATIC, value

_WIDEST_EXPANSION = {True: 192, False: 40}  # compiled, and on NumPy, whose blocks keep their pairs
_WIDEST_BESIDE_SPARSE = (
    24  # Past this, NumPy is quicker to whiten plain rows and sum the few shares.
)
_ROUGHNESS = 1e4  # times the usual error, which a race can bear


@value
class GaussianKernel(Kernel):
    """A quadratic form in y = [1, x - origin_k], and the sums of r y y^T."""

    precision: Float[Array, "*batch K D D"]
    pull: Float[Array, "*batch K D"]
    """The slope at the origin. Only gaps need these two."""
    columns: int = field(metadata=STATIC)
    diagonal: bool = field(metadata=STATIC)
    _AXES: ClassVar[str]

    def __call__(self, block: Block, by_run: Array) -> tuple[Array, Collect]:
        exponent, log_volume, collect = self.terms(block, by_run)
        density = exponent if log_volume is None else exponent + log_volume
        return density, lambda shares, sparse: collect(shares, shares, sparse)

    def terms(self, block: Block, by_run: Array) -> tuple[Array, Array, Callable[..., Array]]:
        """The form at the best fill of the gaps, their log volume, and a `Collect`.

        That takes the rows' weights in the moments, and then their responsibilities.
        """
        y = self._lifted(block)
        exponent, gaps, fill = self._exponent(block, y), None, None
        if by_run is not None:
            exponent += self._along(by_run[..., None, :], y).reshape(exponent.shape)
        if block.gaps is not None:
            gaps = Gaps.of(block.gaps, self.precision, block.gap_noise)
            fill, gain = self._best_fill(gaps, y, by_run)
            exponent += gain.reshape(exponent.shape)

        def collect(weights: Array, shares: Array, sparse: bool) -> tuple[dict[str, Array], Array]:
            if sparse:
                return {}, weights
            sums, of_runs = self._sums(block, y, weights), None
            if weights is shares and "pairs" in sums:
                sums["count"] = sums["pairs"][..., 0]
            if by_run is not None:
                of_runs = self._against(weights.reshape(*by_run.shape[:-1], 1, -1), y)[..., 0, :]
            if gaps is None:
                return sums, of_runs
            first, second = self._sums_of_gaps(block, y, weights, shares, gaps, fill)
            sums |= {"gap_first": first.sum(-2), "gap_second": second}
            return sums, None if by_run is None else of_runs + first

        return exponent, gaps and block.for_each_row(gaps.log_volume), collect

    def statistics(self, sums: dict[str, Array], by_group: Array, table: Table) -> Moments:
        if "pairs" in sums:
            first, second = expansion.unpacked(sums["pairs"], self.columns)
        else:
            first, second = sums["first"], sums["second"]
        if "gap_first" in sums:
            first, second = first + sums["gap_first"], second + sums["gap_second"]
        second = second if self.diagonal else dense(second)
        return Moments.from_sums(first, second, self.origin, by_group, table.noise)

    def most_sparse_shares(self, table: Table, dtype: str) -> float:
        return 0 if self.diagonal else sparse.most_shares(self.columns, dtype)

    def sparse_sums(self, table: Table, shares: Array) -> dict[str, Array]:
        return sparse.sums(table.units.inward(table.values), shares, self.origin, table.rough)

    def _best_fill(self, gaps: Gaps, y: Array, by_run: Array) -> tuple[Array, Array]:
        """The gaps' conditional means, (K, U, M, R), and what they add to the form.

        `Quadratic.residuals` does this row by row. Here a run shares the work, without copies.
        """
        forms = self.pull[..., gaps.columns, None], -rows_at(self.precision, gaps.columns)
        slope = self._along(namespace(y).concatenate(forms, axis=-1), y)
        if by_run is not None:
            slope += gaps.picks(self.columns) @ by_run[..., 1:, None]
        fill = gaps.covariance @ slope
        return fill, gaps.refund[..., None] + (fill * slope).sum(-2) / 2

    def _sums_of_gaps(
        self, block: Block, y: Array, weights: Array, shares: Array, gaps: Gaps, fill: Array
    ) -> tuple[Float[Array, "*batch K U D+1"], Float[Array, "*batch K D D"]]:
        """What the gaps add to each run's sum of r y, and to the sum of r x x^T."""
        weights, shares = (a.reshape(*fill.shape[:-2], 1, -1) for a in (weights, shares))
        picks, weighted = gaps.picks(self.columns), weights * fill
        # Every cell gets its rounding noise afterwards, and a gap was never rounded.
        refund = Diagonal(block.gap_noise * weights.sum(-1))
        among = weighted @ fill.mT + shares.sum(-1, keepdims=True) * gaps.covariance - refund
        lines = self._against(weighted, y)[..., 1:] + among @ picks / 2
        lines = lines.reshape(*lines.shape[:-3], -1, self.columns)
        half = gram(picks.reshape(-1, self.columns).T, lines.mT, self.diagonal)
        in_y = one_hot(gaps.columns + (gaps.columns >= 0), self.columns + 1).astype(y.dtype)
        return (weighted.sum(-1)[..., None, :] @ in_y)[..., 0, :], half + half.mT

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

    @abstractmethod
    def _lifted(self, block: Block) -> Array:
        """y, with 0 in the gaps."""

    @abstractmethod
    def _exponent(self, block: Block, y: Array) -> Float[Array, "*batch K B"]: ...

    @abstractmethod
    def _sums(self, block: Block, y: Array, weights: Array) -> dict[str, Array]: ...


@value
class Expanded(GaussianKernel):
    """Linear in the products of pairs of columns, so the form and the sums are a product each."""

    coefficients: Float[Array, "*batch K P"]
    _AXES = "aur"

    @property
    def origin(self) -> Array:
        return 0.0

    def _lifted(self, block: Block) -> Array:
        return block.rows

    def _exponent(self, block: Block, y: Array) -> Array:
        return stacked_product(self.coefficients, block.features(expansion.pairs, self.diagonal))

    def _sums(self, block: Block, y: Array, weights: Array) -> dict[str, Array]:
        return {"pairs": stacked_product(weights, block.features(expansion.pairs, self.diagonal).T)}


@value
class Centred(GaussianKernel):
    """Subtracts each component's centre first: accurate far from the origin, and lean if wide."""

    form: Quadratic
    _AXES = "...kaur"

    @property
    def origin(self) -> Array:
        return self.form.centre

    def _lifted(self, block: Block) -> Array:
        xp, centre = namespace(block.rows), self.form.centre
        y = block.rows - xp.concatenate([0 * centre[..., :1], centre], axis=-1)[..., None]
        if block.gaps is not None:
            missing = one_hot(block.gaps + (block.gaps >= 0), self.columns + 1).any(-2)
            y *= block.for_each_row(~missing.T)
        return y

    def _exponent(self, block: Block, y: Array) -> Array:
        white = self.form.root.mT @ y[..., 1:, :]
        white *= white
        return self.form.peak[..., None] - white.sum(-2) / 2

    def _sums(self, block: Block, y: Array, weights: Array) -> dict[str, Array]:
        rooted = y[..., 1:, :] * namespace(y).sqrt(weights)[..., None, :]
        first = (y @ weights[..., None])[..., 0]
        return {"first": first, "second": gram(rooted, rooted, self.diagonal)}


@value
class Whitened(Centred):
    """For plain rows: one product whitens them for all the components."""

    rough: bool = field(metadata=STATIC)

    def _lifted(self, block: Block) -> Array:
        return block.rows

    def _exponent(self, block: Block, y: Array) -> Array:
        form = self.form
        return form.peak[..., None] - squared_distances(form.root, y[1:], form.centre) / 2

    def _sums(self, block: Block, y: Array, weights: Array) -> dict[str, Array]:
        if namespace(y) is not np:
            return super()._sums(block, super()._lifted(block), weights)
        by_row = block.kept("by row", lambda: np.array(y[1:].T, np.float64, order="C"))
        return sparse.sums(by_row, weights, self.origin, self.rough)


def choose_kernel(form: Quadratic, table: Table, dtype: str, compiled: bool) -> GaussianKernel:
    """The quickest whose rounding error is small enough."""
    columns, diagonal = form.centre.shape[-1], isinstance(form.root, Diagonal)
    gaps, error = table.has_gaps, expansion_error(form, dtype)
    precision, allowed = form.precision if gaps else None, expansion.ACCURACY[dtype]
    plain = not (gaps or table.groups or diagonal)
    # Expanding halves the work for each component, at a cost that all of them share.
    widest = _WIDEST_EXPANSION[compiled] if compiled or not plain else _WIDEST_BESIDE_SPARSE
    if (diagonal or columns <= min(widest, 16 * form.peak.size)) and error < (
        allowed * _ROUGHNESS if table.rough and dtype == "float64" else allowed
    ):
        terms = expansion.coefficients(form.peak, form.centre, form.root)
        pull = terms[..., 1 : columns + 1] if gaps else None
        return Expanded(precision, pull, columns, diagonal, terms)
    shared = Quadratic(form.peak, form.centre, form.root)
    # Whitening before centring cancels only half as many digits as expanding does.
    if plain and error * np.finfo(dtype).eps < allowed**2:
        return Whitened(None, None, columns, diagonal, shared, table.rough and not compiled)
    return Centred(precision, 0 * form.centre if gaps else None, columns, diagonal, shared)


def expansion_error(form: Quadratic, dtype: str) -> float:
    """The rounding error of an expanded logit. Scaled rows lie within about 1 of their centre."""
    return expansion.error(form.root, np.abs(form.centre) + 1, dtype)
