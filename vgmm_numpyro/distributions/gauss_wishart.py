"""The Gauss-Wishart distribution over each component's mean and precision."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import field
from functools import cache, cached_property, lru_cache
from typing import Any, Self

import numpy as np

from vgmm_numpyro.distributions.covariance import Form
from vgmm_numpyro.distributions.moments import Moments
from vgmm_numpyro.support import linalg
from vgmm_numpyro.support.arrays import Array, Float, namespace, special
from vgmm_numpyro.support.diagonal import Diagonal
from vgmm_numpyro.support.values import STATIC, changed, value

_OF_THE_SCALE = {"scale_root", "inverse_scale_root", "inverse_scale", "log_det_scale", "columns"}


@value
class GaussWishart:
    """Lambda ~ Wishart(scale, dof) and mu ~ N(mean, (mean_precision * Lambda)^-1).

    A prior has K = 1, and broadcasts over the components.
    """

    mean: Float[Array, "*batch K D"]
    mean_precision: Float[Array, "*batch K"]
    dof: Float[Array, "*batch K"]
    scale: Float[Array, "*batch K D D"]
    form: Form = field(metadata=STATIC)

    @cached_property
    def columns(self) -> int:
        return int(self.mean.shape[-1])

    @property
    def spare_dof(self) -> Float[Array, "*batch K"]:
        """nu - D + 1 for a Wishart of size D. It is positive, and is the predictive's."""
        return self.dof - self.form.block_size(self.columns) + 1

    @property
    def identity(self) -> Float[Array, "D D"]:
        return _identity(self.form, self.columns)

    @cached_property
    def scale_root(self) -> Float[Array, "*batch K D D"]:
        return linalg.cholesky(self.scale)

    @cached_property
    def inverse_scale_root(self) -> Float[Array, "*batch K D D"]:
        return linalg.lower_inverse(self.scale_root)

    @cached_property
    def inverse_scale(self) -> Float[Array, "*batch K D D"]:
        return self.inverse_scale_root.mT @ self.inverse_scale_root

    @cached_property
    def precision_root(self) -> Float[Array, "*batch K D D"]:
        """The Cholesky factor of E[Lambda]."""
        return self.scale_root * self.dof[..., None, None] ** 0.5

    @property
    def covariance(self) -> Float[Array, "*batch K D D"]:
        """The inverse of E[Lambda]."""
        return self.inverse_scale / self.dof[..., None, None]

    @cached_property
    def log_det_scale(self) -> Float[Array, "*batch K"]:
        return linalg.log_det(self.scale_root)

    @cached_property
    def expected_log_det(self) -> Float[Array, "*batch K"]:
        """E[ln |Lambda|], PRML 10.65."""
        digammas = self.over_blocks(special(self.dof).digamma, self.dof)
        return digammas + self.log_det_scale + self.columns * math.log(2)

    def expected_squares(self, point: Float[Array, "*batch K D"]) -> Float[Array, "*batch K"]:
        """E[(mu - point)^T Lambda (mu - point)], PRML 10.64."""
        white = (self.mean - point)[..., None, :] @ self.precision_root
        return self.columns / self.mean_precision + (white * white).sum((-2, -1))

    def increments(self, count: Array, rows: Moments) -> tuple[Array, Array]:
        """What `count` rows add to each distinct nu and W^-1, PRML 10.62 and 10.63."""
        pull = self.mean_precision * rows.weight / (self.mean_precision + rows.weight)
        between = self.form.outer(rows.mean - self.mean) * pull[..., None, None]
        return self.form.pooled(count, rows.scatter + between)

    def conditioned(self, count: Array, rows: Moments) -> Self:
        """The posterior after `count` rows, PRML 10.60 to 10.63."""
        mean_precision, form = self.mean_precision + rows.weight, self.form
        mean = self.mean + (rows.weight / mean_precision)[..., None] * (rows.mean - self.mean)
        added_dof, added_scatter = self.increments(count, rows)
        root = linalg.root_of_inverse(self.inverse_scale + added_scatter)
        dof, scale = self.dof + added_dof, root @ root.mT
        if form.tied:
            dof = dof + 0 * count
            root, scale = (form.matrices(form.free_entries(m), mean.shape) for m in (root, scale))
        posterior = changed(self, mean=mean, mean_precision=mean_precision, dof=dof, scale=scale)
        vars(posterior)["scale_root"] = root  # Where `cached_property` keeps it.
        return posterior

    def with_fields(self, **fields: Any) -> Self:
        """With some fields changed, but not the scale, whose exact factors are kept."""
        copy = changed(self, **fields)
        vars(copy).update({n: a for n, a in vars(self).items() if n in _OF_THE_SCALE})
        return copy

    def stretched(self, dof: Array, stretch: Float[Array, "*batch K"]) -> Self:
        """With this nu, and W^-1 so many times as large. The factors need not be found again."""
        stretch = stretch[..., None, None]
        copy, root = changed(self, dof=dof, scale=self.scale / stretch), stretch**0.5
        vars(copy).update(
            scale_root=self.scale_root / root, inverse_scale_root=self.inverse_scale_root * root
        )
        return copy

    def log_marginal(self, count: Array, rows: Moments) -> Float[Array, "*batch"]:
        """ln p(rows | assignments), less N D ln(2 pi) / 2."""
        gauss = -self.columns / 2 * np.log1p(rows.weight / self.mean_precision).sum(-1)
        return gauss + self.wishart_evidence(*self.increments(count, rows), self.dof, np.ones(()))

    def wishart_evidence(
        self, added_dof: Array, added_scatter: Array, dof: Array, stretch: Array
    ) -> Float[Array, "*batch"]:
        """The Wisharts' part of `log_marginal`, were nu `dof` and W^-1 `stretch` times as large."""
        root = linalg.safe_cholesky(self.inverse_scale * stretch[..., None, None] + added_scatter)
        before = self._log_normaliser(dof, self.log_det_scale - self.columns * np.log(stretch))
        change = self._log_normaliser(dof + added_dof, -linalg.log_det(root)) - before
        return change.sum(-1) / self.form.copies(self.columns)

    def kl(self, other: Self) -> Float[Array, "*batch"]:
        """KL(self | other), summed over the components."""
        xp = namespace(self.mean_precision, other.mean_precision)
        gauss = other.mean_precision * self.expected_squares(other.mean)
        gauss += self.columns * (xp.log(self.mean_precision / other.mean_precision) - 1)

        relative = other.inverse_scale_root @ self.scale_root
        wishart = (
            2 * (other._own_log_normaliser - self._own_log_normaliser)
            + (self.dof - other.dof) * self.expected_log_det
            + self.dof * (linalg.row_squares(relative).sum(-1) - self.columns)
        )
        copies = self.form.copies(self.columns) * (self.dof.shape[-1] if self.form.tied else 1)
        return (gauss + wishart / copies).sum(-1) / 2

    def sample(self, rng: np.random.Generator) -> tuple[Array, Array]:
        """One mean and Cholesky factor of the precision from each of the batch (Bartlett)."""
        form = self.form
        factor = Diagonal(np.sqrt(np.maximum(rng.chisquare(2 * self._half_dofs(self.dof)), 1e-100)))
        if form.correlated:
            factor += np.tril(rng.standard_normal(factor.shape), -1)
        root = self.scale_root @ form.matrices(form.free_entries(factor), self.mean.shape)
        white = rng.standard_normal(self.mean.shape) / np.sqrt(self.mean_precision)[..., None]
        return self.mean + (white[..., None, :] @ linalg.lower_inverse(root))[..., 0, :], root

    def log_density_of_precisions(self, root: Float[Array, "S K D D"]) -> Float[Array, " S"]:
        """Of the distinct Wisharts, given each precision's Cholesky factor."""
        size = self.form.block_size(self.columns)
        trace = linalg.row_squares(self.inverse_scale_root @ root).sum(-1)
        each = ((self.dof - size - 1) * linalg.log_det(root) - trace) / 2
        each -= self._own_log_normaliser + self.columns * (size - 1) / 4 * math.log(math.pi)
        return (each.mean(-1) if self.form.tied else each.sum(-1)) / self.form.copies(self.columns)

    @cached_property
    def _own_log_normaliser(self) -> Float[Array, "*batch K"]:
        return self._log_normaliser(self.dof, self.log_det_scale)

    def _log_normaliser(self, dof: Array, log_det_scale: Array) -> Array:
        """-ln B(W, nu) of PRML B.79, less the power of pi, which always cancels."""
        log_gamma = self.over_blocks(special(dof).gammaln, dof)
        return log_gamma + dof / 2 * (log_det_scale + self.columns * math.log(2))

    def over_blocks(self, function: Callable[[Array], Array], dof: Array) -> Array:
        """Its sum over `_half_dofs`, which are the same in every block."""
        if (size := self.form.block_size(self.columns)) == 1:
            return self.columns * function(dof / 2)
        return function((dof[..., None] - _places_in_blocks(self.form, size)) / 2).sum(-1)

    def _half_dofs(self, dof: Float[Array, "..."]) -> Float[Array, "... D"]:
        """The arguments of the multivariate gamma function, for all the blocks."""
        return (dof[..., None] - _places_in_blocks(self.form, self.mean.shape[-1])) / 2


def log_density_of_offsets(
    offsets: Float[Array, "S K M D"], root: Float[Array, "S K D D"], worth: Array
) -> Float[Array, " S"]:
    """Of M offsets for each component, each from N(0, (worth * precision)^-1)."""
    height = linalg.log_det(root) + offsets.shape[-1] * np.log(worth / (2 * math.pi))
    return (height[..., None] - worth * ((offsets @ root) ** 2).sum(-1)).sum((1, 2)) / 2


@lru_cache(maxsize=4)
def _identity(form: Form, columns: int) -> Array:
    return form.stored(Diagonal(np.ones(columns)))


@cache
def _places_in_blocks(form: Form, columns: int) -> np.ndarray:
    # JAX reuses a constant's buffer in and out of its 64-bit mode, so a kept one must suit both.
    return np.arange(columns, dtype=np.float32) % form.block_size(columns)
