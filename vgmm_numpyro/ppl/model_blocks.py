"""The pieces of the model. They use none of our densities, which the cross-check tests."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist

from vgmm_numpyro.arrays import Array
from vgmm_numpyro.errors import InputError
from vgmm_numpyro.mixture.prior import Prior
from vgmm_numpyro.ppl import variants
from vgmm_numpyro.ppl.inputs import (
    group_numbers,
    label_terms,
    may_have_gaps,
    prior_arrays,
    row_array,
)
from vgmm_numpyro.ppl.normals import UNCHECKED, GappyNormal, normal
from vgmm_numpyro.ppl.variants import repeated


class Components(NamedTuple):
    """The Gaussians that rows are drawn from."""

    mean: Array
    """(K, D), or (N, K, D) if each row has its own."""
    precision: Array
    """(K, D, D)."""


def weights(prior: Prior, groups: Any = None) -> Array:
    """Draw `weights` (PRML 10.39), and return their logarithms, (K,).

    Weights that vary by group are (G, K), or given each row's group, (N, K).
    """
    prior = prior_arrays(prior)
    if prior.has_sticks:
        return variants.stick_breaking(prior)
    if "weights" not in prior.vary:
        return jnp.log(numpyro.sample("weights", dist.Dirichlet(prior.concentration)))
    law = dist.Dirichlet(prior.group_concentration * prior.group_base)
    each = jnp.log(numpyro.sample("weights", law.expand([len(prior.groups)]).to_event()))
    return _by_row(each, groups, prior)


def components(prior: Prior, groups: Any = None) -> Components:
    """Draw each component's `precision` and `mean` from the Gauss-Wishart (PRML 10.40).

    Means that vary by group add `group_mean`, (G, K, D), or given each row's group, (N, K, D).
    """
    prior = prior_arrays(prior)
    if prior.covariance == "full":
        wishart = dist.Wishart(prior.dof, prior.scale, **UNCHECKED)
        # Not a plate: NumPyro cannot enumerate beside one of size 1.
        precision = numpyro.sample(
            "precision", wishart.expand(prior.concentration.shape).to_event()
        )
    else:
        precision = variants.constrained_precision(prior)
    mean = numpyro.sample("mean", normal(prior.mean, prior.mean_precision * precision).to_event())
    if "means" not in prior.vary:
        return Components(mean, precision)
    law = normal(mean, prior.group_precision * precision).expand([len(prior.groups), len(mean)])
    each = numpyro.sample("group_mean", law.to_event())
    return Components(_by_row(each, groups, prior), precision)


def parameters(prior: Prior) -> tuple[Array, Components]:
    """Every site but the rows'."""
    return weights(prior), components(prior)


def likelihood(
    x: Any,
    log_weights: Array,
    components: Components,
    prior: Prior,
    sample_weight: Any = None,
    labels: Any = None,
) -> None:
    """Draw each row's `assignment` (PRML 10.37), and observe `x` (10.38).

    `log_weights` is (K,) or (N, K), and need not be normalised. `prior` gives the rounding.
    """
    rows, fill = _checked_rows(x, log_weights, components), None
    if may_have_gaps(x, prior):
        # The guide says how to fill the gaps. Without one, the model's own Gaussians do.
        names = ("gap_mean", "gap_precision")
        laws = (dist.Delta(part, event_dim=part.ndim).mask(False) for part in components)
        fill = Components(*map(numpyro.sample, names, laws))
    with numpyro.plate("rows", len(rows)), repeated(sample_weight, len(rows)):
        z = numpyro.sample("assignment", dist.Categorical(logits=log_weights, **UNCHECKED))
        if labels is not None:
            numpyro.factor("label", label_terms(labels, prior, len(rows))[jnp.arange(len(rows)), z])
        law = _gaussian(_chosen(components, z), prior, fill and _chosen(fill, z))
        numpyro.sample("x", law, obs=rows)


def marginal_likelihood(
    x: Any,
    log_weights: Array,
    components: Components,
    prior: Prior,
    sample_weight: Any = None,
    labels: Any = None,
) -> None:
    """`likelihood` with the assignments summed out, and any gaps integrated out."""
    rows, log_weights = _checked_rows(x, log_weights, components), jax.nn.log_softmax(log_weights)
    with numpyro.plate("rows", len(rows)), repeated(sample_weight, len(rows)):
        if labels is not None:
            log_weights += label_terms(labels, prior, len(rows))
            numpyro.factor("label", jax.nn.logsumexp(log_weights, axis=-1))
        choice = dist.Categorical(logits=log_weights, **UNCHECKED)
        parts = _gaussian(components, prior, components if may_have_gaps(x, prior) else None)
        numpyro.sample("x", dist.MixtureSameFamily(choice, parts, **UNCHECKED), obs=rows)


def _by_row(by_group: Array, groups: Any, prior: Prior) -> Array:
    """A row of no known group gets NaN."""
    if groups is None:
        return by_group
    return jnp.asarray(by_group).at[group_numbers(groups, prior)].get(mode="fill")


def _checked_rows(x: Any, log_weights: Array, parts: Components) -> Array:
    rows = row_array(x)
    for name, leading in (
        ("log_weights", jnp.shape(log_weights)[:-1]),
        ("means", parts[0].shape[:-2]),
    ):
        if leading not in ((), (len(rows),)):
            raise InputError(
                f"there are {len(rows)} rows, but {leading[0]} sets of {name}; "
                "if they vary by group, pass groups to the block that makes them"
            )
    return rows


def _chosen(parts: Components, z: Array) -> Components:
    mean, precision = parts
    return Components(mean[z] if mean.ndim == 2 else mean[jnp.arange(len(mean)), z], precision[z])


def _gaussian(parts: Components, prior: Prior, fill: Components | None) -> dist.Distribution:
    blur = prior_arrays(prior, parts[0].shape[-1]).blur
    return normal(*parts, blur) if fill is None else GappyNormal(*parts, blur, *fill)
