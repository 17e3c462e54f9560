"""The statements of `vg.model` and `vg.guide`, as pieces for users' own models."""

from typing import Any, NamedTuple

import jax.numpy as jnp

from vgmm_numpyro.errors import InputError, InputTypeError
from vgmm_numpyro.parts.compose import compose
from vgmm_numpyro.parts.prior import Prior
from vgmm_numpyro.ppl import guide, model
from vgmm_numpyro.ppl.inputs import Observed, inputs
from vgmm_numpyro.ppl.marginal import observe_mixture
from vgmm_numpyro.ppl.params import Fitted, as_param_sites
from vgmm_numpyro.support.arrays import Array


def weights(prior: Prior, groups: Any = None) -> Array:
    """Draw `weights` (PRML 10.39), and return their logarithms, (K,).

    Weights that vary by group are (G, K), or given each row's group, (N, K).
    """
    p, rows = inputs(prior, groups=groups)
    return model.sample_weights(p.weights, rows)


def components(prior: Prior, groups: Any = None) -> Any:
    """Draw each component's `precision` and `mean` (PRML 10.40), and return them as `Components`.

    Means that vary by group add `group_mean`, (G, K, D), or given each row's group, (N, K, D).
    For your own family, this draws and returns its parameter.
    """
    p, rows = inputs(prior, groups=groups)
    return model.sample_components(p.components, rows)


def likelihood(
    x: Any,
    log_weights: Array,
    components: Any,
    prior: Prior,
    sample_weight: Any = None,
    labels: Any = None,
) -> None:
    """Draw each row's `assignment` (PRML 10.37), and observe `x` (10.38).

    `log_weights` is (K,) or (N, K), and need not be normalised. `prior` gives the rounding
    and the tails.
    """
    p, rows = inputs(prior, x, sample_weight, labels=labels)
    model.observe(p.components, log_weights, components, _suited(rows, log_weights, components))


def marginal_likelihood(
    x: Any,
    log_weights: Array,
    components: Any,
    prior: Prior,
    sample_weight: Any = None,
    labels: Any = None,
) -> None:
    """`likelihood` with the assignments summed out, and any gaps integrated out."""
    p, rows = inputs(prior, x, sample_weight, labels=labels)
    observe_mixture(p.components, log_weights, components, _suited(rows, log_weights, components))


def _suited(rows: Observed, log_weights: Array, components: Any) -> Observed:
    means = components[0].shape[:-2] if isinstance(components, tuple) else ()
    for name, leading in (("log_weights", jnp.shape(log_weights)[:-1]), ("means", means)):
        if leading not in ((), (len(rows.x),)):
            raise InputError(
                f"there are {len(rows.x)} rows, but {leading[0]} sets of {name}; "
                "if they vary by group, pass groups to the block that makes them"
            )
    return rows._replace(size=jnp.shape(log_weights)[-1])


class Expected(NamedTuple):
    """Each component's expected log density, and each row's group."""

    density: Any
    group: Array

    def shifted(self, offset: Array) -> "Expected":
        """With each row's means moved by its own (N, K, D) offset."""
        return Expected(self.density.shifted(offset, self.group), jnp.arange(len(offset)))


def guide_weights(fit: Fitted, groups: Any = None) -> Array:
    """The guide for `weights`. It returns E[ln pi], in the shape that `weights` returns."""
    p, rows = inputs(fit.prior, groups=groups)
    guide.sample_weights(q := as_param_sites(fit.posterior.weights, p.weights))
    return rows.log_weights(q)


def guide_components(fit: Fitted, groups: Any = None) -> Expected:
    """The guide for `components`. Pass what it returns to `guide_assignments`."""
    if fit.posterior.group_means and groups is None:
        raise InputError("this fit's means vary by group, so guide_components needs groups")
    p, rows = inputs(fit.prior, groups=groups if fit.posterior.group_means else None)
    q = as_param_sites(fit.posterior.components, p.components, compose(fit.prior).components)
    guide.sample_components(q)
    return Expected(q.density(), rows.group)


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
    _, rows = inputs(prior, x, sample_weight, labels=labels)
    guide.sample_assignments(log_weights, components.density, rows._replace(group=components.group))
