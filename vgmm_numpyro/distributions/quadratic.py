"""The logarithm of an unnormalised Gaussian, for each component."""

from __future__ import annotations

from functools import cached_property

from vgmm_numpyro.data.table import Rows
from vgmm_numpyro.distributions.gaps import Gaps
from vgmm_numpyro.support.arrays import Array, Float, Int, namespace
from vgmm_numpyro.support.diagonal import Diagonal
from vgmm_numpyro.support.linalg import row_squares, squared_distances, squared_lengths, whitened
from vgmm_numpyro.support.values import changed, value


@value
class Quadratic:
    """f_k(x) = peak_k - |root_k^T (x - centre_k)|^2 / 2.

    Each group of rows may add to the peak and to the centre.
    """

    peak: Float[Array, "*batch K"]
    centre: Float[Array, "*batch K D"]
    root: Float[Array, "*batch K D D"]
    group_peak: Float[Array, "*batch K G"] = None
    group_centre: Float[Array, "*batch K G D"] = None

    def __call__(self, rows: Rows) -> Float[Array, "*batch K N"]:
        """f, with the gaps integrated out, and averaged over the rounding of the other cells."""
        exponent, law = self.exponent(rows)
        return exponent if law is None else exponent + law.log_volume

    def exponent(self, rows: Rows) -> tuple[Float[Array, "*batch K N"], Gaps | None]:
        """f at the best fill of the gaps, and their distribution."""
        squares, law = self.squares(rows)
        peak = (self if rows.noise is None else self.with_noise(rows.noise)).peak
        exponent = peak[..., None] - squares / 2
        if self.group_peak is not None:
            exponent += self.group_peak[..., rows.group]
        return exponent if law is None else exponent + law.refund, law

    def squares(self, rows: Rows) -> tuple[Float[Array, "*batch K N"], Gaps | None]:
        """The squared lengths of `whitened`."""
        if rows.gaps is None and self.group_centre is None:
            return squared_distances(self.root, rows.x, self.centre), None
        white, law = self.whitened(rows)
        return squared_lengths(white), law

    def whitened(self, rows: Rows) -> tuple[Float[Array, "*batch K D N"], Gaps | None]:
        """The `residuals`, times root^T."""
        if rows.gaps is None and self.group_centre is None:
            return whitened(self.root, rows.x, self.centre), None
        residuals, law = self.residuals(rows)
        return self.root.mT @ residuals, law

    def residuals(self, rows: Rows) -> tuple[Float[Array, "*batch K D N"], Gaps | None]:
        """x less its centre, with each gap at its conditional mean, and the gaps' distribution."""
        x, gaps, xp = rows.x, rows.gaps, namespace(rows.x, self.centre)
        if gaps is None:
            return x - self.centres(rows.group), None
        residuals = (xp.nan_to_num(x) - self.centres(rows.group)) * ~xp.isnan(x)
        law = Gaps.of_rows(gaps, self.precision, rows.noise)
        if isinstance(self.root, Diagonal):  # The other cells say nothing of a gap.
            return residuals, law
        slope = (self.precision @ residuals)[..., gaps, xp.arange(len(gaps))[:, None]]
        fill = (law.covariance @ slope[..., None])[..., 0]
        return residuals - law.placed(fill, len(x)), law

    def centres(self, group: Int[Array, " N"] | None) -> Float[Array, "*batch K D #N"]:
        own = 0 if self.group_centre is None else self.group_centre[..., group, :].mT
        return self.centre[..., None] + own

    @cached_property
    def precision(self) -> Float[Array, "*batch K D D"]:
        return self.root @ self.root.mT

    def group_terms(self, origin: Array, groups: int) -> Float[Array, "*batch K G D+1"]:
        """What each group adds to f, as coefficients of [1, x - origin_k]."""
        xp = namespace(self.peak)
        level = xp.zeros((*self.peak.shape, groups))
        level += 0 if self.group_peak is None else self.group_peak
        slope = xp.zeros((*level.shape, self.centre.shape[-1]))
        if self.group_centre is not None:
            slope = self.group_centre @ self.precision
            midpoint = (self.centre - origin)[..., None, :] + self.group_centre / 2
            level -= xp.einsum("...d,...d->...", slope, midpoint)
        return xp.concatenate([level[..., None], slope], axis=-1)

    def with_noise(self, variance: Float[Array, " D"]) -> Quadratic:
        """The mean of f over independent noise of this variance in each column of x."""
        return changed(self, peak=self.peak - row_squares(self.root) @ variance / 2)
