"""The Gaussian of a row whose values may be rounded or missing.

The cross-check compares this with the closed form, so it must share no arithmetic with that.
"""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from vgmm_numpyro.ppl.algebra import eliminated, log_det, squared_distances
from vgmm_numpyro.ppl.inputs import UNCHECKED, Components, Observed
from vgmm_numpyro.support.arrays import Array
from vgmm_numpyro.support.diagonal import Diagonal, dense
from vgmm_numpyro.support.values import take


def normal(mean: Array, precision: Array, worth: Array = None) -> dist.Distribution:
    """N(mean, (worth * precision)^-1). Given a `Diagonal`, it forms no matrix."""
    widths = jnp.ones(1) if worth is None else worth[..., None] ** -0.5
    if isinstance(precision, Diagonal):
        return dist.Normal(mean, widths * precision.entries**-0.5, **UNCHECKED).to_event(1)
    root = widths[..., None] * covariance_root(precision)
    return dist.MultivariateNormal(mean, scale_tril=root, **UNCHECKED)


def covariance_root(precision: Array) -> Array:
    """The Cholesky factor of its inverse."""
    return dist.MultivariateNormal(precision_matrix=dense(precision), **UNCHECKED).scale_tril


def row_normal(components: Components, rows: Observed, guided: bool) -> Callable[[Array], Any]:
    """As a function of z. If the model is `guided`, the guide says how to fill the gaps."""
    fill = components if rows.has_gaps else None
    if rows.has_gaps and guided:
        fill = guides_fill(components)
    kind = IndependentRowNormal if isinstance(components.precision, Diagonal) else RowNormal
    return lambda z: kind(*chosen(components, z), rows.noise, fill and chosen(fill, z))


def guides_fill(components: Components) -> Components:
    """The Gaussians that the guide fills in hidden values by. Without a guide, they are these."""
    mean, precision = from_guide("gap_mean", components.mean), components.precision
    if isinstance(precision, Diagonal):
        return Components(mean, Diagonal(from_guide("gap_precision", stored(precision))))
    cells, columns = from_guide("gap_precision", stored(precision)), mean.shape[-1]
    if cells.shape[-1] == columns:  # The blocks make a diagonal fit's precisions whole.
        return Components(mean, dense(Diagonal(cells)))
    return Components(mean, cells.reshape(*cells.shape[:-1], columns, columns))


def stored(precision: Array) -> Array:
    """Each matrix's entries in one axis, or a `Diagonal`'s own."""
    if isinstance(precision, Diagonal):
        return precision.entries
    return precision.reshape(*precision.shape[:-2], -1)


def is_exact(rows: Observed) -> bool:
    """Whether the rows are known to have neither gaps nor rounding."""
    return not (rows.has_gaps or isinstance(rows.noise, jax.core.Tracer) or np.any(rows.noise))


def from_guide(name: str, default: Array) -> Array:
    """A site that carries no density. Without a guide it has the default."""
    return numpyro.sample(name, dist.Delta(default, event_dim=default.ndim).mask(False))


def to_model(name: str, array: Array) -> None:
    numpyro.sample(name, dist.Delta(array, event_dim=array.ndim))


def chosen(components: Components, z: Array) -> Components:
    mean, precision = jax.tree.map(jnp.asarray, components)
    if z is None:
        return Components(mean, precision)
    n = jnp.arange(len(mean if mean.ndim > 2 else precision))
    return Components(
        mean[z] if mean.ndim == 2 else mean[n, z],
        take(precision, z if precision.ndim == 3 else (n, z)),
    )


class RowNormal(dist.MultivariateNormal):
    """Scores a row by its mean log density over its rounding and its gaps, plus their entropy.

    The gaps follow the `fill`'s Gaussian, given the rest of the row. If that is this Gaussian, the
    score is the marginal density of the cells that are there.
    """

    pytree_data_fields = ("precision", "noise", "fill")

    def __init__(
        self, mean: Array, precision: Array, noise: Array, fill: Components | None
    ) -> None:
        self.precision, self.noise, self.fill = precision, noise, fill
        super().__init__(mean, precision_matrix=precision, **UNCHECKED)

    def log_prob(self, value: Array) -> Array:
        squares, peak = self.squares_and_peak(value)
        return peak - squares / 2

    def squares_and_peak(self, value: Array) -> tuple[Array, Array]:
        """The row's mean squared distance, and what its score would be at a distance of 0."""
        filled, rounding, of_gaps = self._terms(value)
        peak = (log_det(self.precision) - value.shape[-1] * math.log(2 * math.pi)) / 2
        return squared_distances(filled, self.loc, self.precision) + rounding, peak + of_gaps

    def _terms(self, value: Array) -> tuple[Array, Array, Array]:
        """The filled row, what rounding adds to its squared distance, and the gaps' own term."""
        variances = jnp.diagonal(self.precision, 0, -2, -1) * self.noise
        if self.fill is None:
            return value, variances.sum(-1), 0.0
        (mean, precision), gap, known = self.fill, jnp.isnan(value), jnp.nan_to_num(value)
        both = gap[..., :, None] & gap[..., None, :]
        inverse, of_inverse = eliminated(jnp.where(both, precision, jnp.eye(value.shape[-1])))
        pull = (inverse * both) @ (precision @ jnp.where(gap, 0, known - mean)[..., None])
        entropy = gap.sum(-1) * math.log(2 * math.pi * math.e) - of_inverse
        of_gaps = (entropy - (self.precision * inverse * both).sum((-2, -1))) / 2
        return jnp.where(gap, mean - pull[..., 0], known), (variances * ~gap).sum(-1), of_gaps


class IndependentRowNormal(dist.Distribution):
    """`RowNormal` under a `Diagonal` precision, where a gap owes nothing to the rest of its row."""

    pytree_data_fields = ("loc", "precision", "noise", "fill")
    support = dist.constraints.real_vector

    def __init__(
        self, mean: Array, precision: Diagonal, noise: Array, fill: Components | None
    ) -> None:
        self.loc, self.precision, self.noise, self.fill = mean, precision, noise, fill
        shape = jnp.broadcast_shapes(mean.shape, precision.entries.shape)
        super().__init__(shape[:-1], shape[-1:], **UNCHECKED)

    def log_prob(self, value: Array, intermediates: Any = None) -> Array:
        squares, peak = self.squares_and_peak(value)
        return peak - squares / 2

    def squares_and_peak(self, value: Array) -> tuple[Array, Array]:
        precision, rounding = self.precision.entries, self.noise
        peaks = jnp.log(precision / (2 * math.pi)) / 2
        if self.fill is not None:
            gap, own = jnp.isnan(value), self.fill.precision.entries
            value, rounding = jnp.where(gap, self.fill.mean, value), rounding * ~gap
            peaks += gap * (jnp.log(2 * math.pi * math.e / own) - precision / own) / 2
        return (precision * ((value - self.loc) ** 2 + rounding)).sum(-1), peaks.sum(-1)

    def sample(self, key: jax.Array | None, sample_shape: tuple[int, ...] = ()) -> Array:
        return normal(self.loc, self.precision).sample(key, sample_shape)
