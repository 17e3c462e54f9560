"""The pieces of the mean-field guide. Each matches one of the model's, and starts from a fit."""

from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist

from vgmm_numpyro.arrays import Array
from vgmm_numpyro.errors import InputError, InputTypeError
from vgmm_numpyro.families.gaps import gap_columns
from vgmm_numpyro.families.quadratic import Quadratic
from vgmm_numpyro.families.stick_breaking import StickBreaking
from vgmm_numpyro.mixture.belief import Belief, Weights
from vgmm_numpyro.mixture.prior import Prior
from vgmm_numpyro.ppl import params
from vgmm_numpyro.ppl.inputs import (
    group_numbers,
    label_terms,
    may_have_gaps,
    prior_arrays,
    row_array,
)
from vgmm_numpyro.ppl.normals import UNCHECKED, normal
from vgmm_numpyro.ppl.pathwise import Pathwise, PathwisePrecision
from vgmm_numpyro.ppl.variants import precision_law, repeated


class Fitlike(Protocol):
    """A `Fit`, as far as the guide needs one."""

    @property
    def prior(self) -> Prior: ...

    @property
    def posterior(self) -> Belief: ...


class Expected(NamedTuple):
    """E[ln N(x | mu_k, Lambda_k^-1)] as a function of x, and each row's group."""

    log_likelihood: Quadratic
    group: Array

    def shifted(self, offset: Array) -> "Expected":
        """With each row's means moved by its own (N, K, D) offset."""
        density, group = self
        centre = offset.swapaxes(0, 1) + (0 if group is None else density.group_centre[:, group])
        peak = None if group is None else density.group_peak[:, group]
        return Expected(
            replace(density, group_centre=centre, group_peak=peak), jnp.arange(len(offset))
        )


def guide_weights(fit: Fitlike, groups: Any = None) -> Array:
    """The guide for `weights`. It returns E[ln pi], in the shape that `weights` returns."""
    q = params.weights_from(
        params.declared(params.of_weights(fit.posterior.weights)), fit.posterior.weights
    )
    draw_weights(q)
    by_row = "weights" in fit.prior.vary and groups is not None
    return q.expected_log[group_numbers(groups, fit.prior)] if by_row else q.expected_log


def guide_components(fit: Fitlike, groups: Any = None) -> Expected:
    """The guide for `components`. Pass what it returns to `guide_assignments`."""
    frame = prior_arrays(fit.prior).components()
    values = params.declared(params.of_components(fit.posterior, fit.prior.components()), frame)
    q = replace(fit.posterior, **params.components_from(values, frame))
    draw_components(q)
    if q.group_means is not None and groups is None:
        raise InputError("this fit's means vary by group, so guide_components needs groups")
    group = None if q.group_means is None else group_numbers(groups, fit.prior)
    return Expected(q.expected_log_likelihood(), group)


def guide_assignments(
    x: Any,
    log_weights: Array,
    components: Expected,
    prior: Prior,
    sample_weight: Any = None,
    labels: Any = None,
) -> None:
    """The guide for `likelihood`. `log_weights` is their mean under the guide, (K,) or (N, K)."""
    if not isinstance(components, Expected):
        raise InputTypeError("guide_assignments takes the components that guide_components returns")
    # q(Z) is at its optimum for the other factors, so no gradient needs to pass through it.
    log_weights, (density, group) = jax.lax.stop_gradient((log_weights, components))
    rows, gaps = row_array(x), None
    if may_have_gaps(x, prior):
        gaps, mean = gap_columns(jnp.isnan(rows), rows.shape[1]), density.centres(group)
        mean = mean[..., 0] if group is None else jnp.moveaxis(mean, -1, 0)
        for name, part in (("gap_mean", mean), ("gap_precision", density.precision)):
            numpyro.sample(name, dist.Delta(part, event_dim=part.ndim))
    logits = density(rows.T, group, gaps, prior_arrays(prior, rows.shape[1]).blur).T + log_weights
    if labels is not None:
        logits += label_terms(labels, prior, len(rows))
    # NumPyro cannot enumerate a single value, and a draw of it is exact anyway.
    infer = {"enumerate": "parallel"} if logits.shape[1] > 1 else {}
    with numpyro.plate("rows", len(rows)), repeated(sample_weight, len(rows), "_copies_in_guide"):
        numpyro.sample("assignment", dist.Categorical(logits=logits, **UNCHECKED), infer=infer)


def draw_weights(q: Weights) -> None:
    """PRML 10.57."""

    def law(q: Weights) -> dist.Distribution:
        if isinstance(q, StickBreaking):
            return dist.Beta(*q.sticks.concentration.T)
        return dist.Dirichlet(q.concentration)

    name = "sticks" if isinstance(q, StickBreaking) else "weights"
    numpyro.sample(name, Pathwise(law(q), law(jax.lax.stop_gradient(q))).to_event())


def draw_components(q: Belief) -> None:
    """PRML 10.59, and each group's means given the shared ones."""
    both, part = (q, jax.lax.stop_gradient(q)), q.components
    free = numpyro.sample("precision", PathwisePrecision(*map(_precision, both)).to_event())
    precision = part.structure.matrices(free, part.scale.shape)
    mean = numpyro.sample("mean", Pathwise(*(_mean(q, precision) for q in both)).to_event())
    if q.group_means is not None:
        laws = (_group_means(q, mean, precision) for q in both)
        numpyro.sample("group_mean", Pathwise(*laws).to_event())


def _precision(q: Belief) -> dist.Distribution:
    return precision_law(q.components.structure, q.components.dof, q.components.scale)


def _mean(q: Belief, precision: Array) -> dist.Distribution:
    return normal(q.components.mean, q.components.mean_precision[:, None, None] * precision)


def _group_means(q: Belief, mean: Array, precision: Array) -> dist.Distribution:
    assert q.group_means is not None
    centre = mean + q.group_means.offset_given(mean - q.components.mean).swapaxes(0, 1)
    root = normal(mean, precision).scale_tril / q.group_means.precision.T[..., None, None] ** 0.5
    return dist.MultivariateNormal(centre, scale_tril=root, **UNCHECKED)
