"""The logarithm of an unnormalised Gaussian, for each component."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

from jaxtyping import Float, Int

from vgmm_numpyro.arrays import Array, namespace
from vgmm_numpyro.families.gaps import Gaps
from vgmm_numpyro.families.linalg import squared_lengths, whitened
from vgmm_numpyro.values import value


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

    def __call__(
        self,
        x: Float[Array, "D N"],
        group: Int[Array, " N"] | None = None,
        gaps: Int[Array, "N M"] | None = None,
        blur: Float[Array, " D"] | None = None,
    ) -> Float[Array, "*batch K N"]:
        """f, with the gaps integrated out, and averaged over the rounding of the other cells."""
        white, law = self.whitened(x, group, gaps, blur)
        peak = (self if blur is None else self.blurred(blur)).peak
        logits = peak[..., None] - squared_lengths(white) / 2
        if self.group_peak is not None:
            logits += self.group_peak[..., group]
        return logits if law is None else logits + law.log_volume

    def whitened(
        self, x: Array, group: Array = None, gaps: Array = None, blur: Array = None
    ) -> tuple[Float[Array, "*batch K D N"], Gaps | None]:
        """The `residuals`, times root^T."""
        if gaps is None and self.group_centre is None:
            return whitened(x, self.centre, self.root), None
        residuals, law = self.residuals(x, group, gaps, blur)
        return self.root.mT @ residuals, law

    def residuals(
        self, x: Array, group: Array = None, gaps: Array = None, blur: Array = None
    ) -> tuple[Float[Array, "*batch K D N"], Gaps | None]:
        """x less its centre, with each gap at its conditional mean, and the law of the gaps."""
        xp = namespace(x, self.centre)
        residuals = (x if gaps is None else xp.nan_to_num(x)) - self.centres(group)
        if gaps is None:
            return residuals, None
        residuals *= ~xp.isnan(x)
        law = Gaps.of_rows(gaps, self.precision, blur)
        slope = (self.precision @ residuals)[..., gaps, xp.arange(len(gaps))[:, None]]
        return residuals - law.placed(
            xp.einsum("...ab,...b->...a", law.covariance, slope), len(x)
        ), law

    def centres(self, group: Int[Array, " N"] | None) -> Float[Array, "*batch K D #N"]:
        own = 0 if self.group_centre is None else self.group_centre[..., group, :].mT
        return self.centre[..., None] + own

    @cached_property
    def precision(self) -> Float[Array, "*batch K D D"]:
        return self.root @ self.root.mT

    def tilt(self, origin: Array, groups: int) -> Float[Array, "*batch K G D+1"]:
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

    def shifted(self, shift: Float[Array, "*batch K"]) -> Quadratic:
        return replace(self, peak=self.peak + shift)

    def shifted_by_group(self, shift: Float[Array, "*batch K G"]) -> Quadratic:
        return replace(self, group_peak=shift + (0 if self.group_peak is None else self.group_peak))

    def blurred(self, variance: Float[Array, " D"]) -> Quadratic:
        """The mean of f over independent noise of this variance in each column of x."""
        return self.shifted(-(self.root * self.root).sum(-1) @ variance / 2)
