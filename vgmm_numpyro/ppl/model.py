"""The Bayesian Gaussian mixture of PRML 10.2, with NumPyro's own densities.

Each function below is the textbook's statement. Another kind of part, such as stick-breaking
weights, registers its own statement under that function, in `sites/`. `UNCHECKED` only turns off
NumPyro's validation, and `guided` says that a guide gives the distribution of any hidden values.
"""

from functools import singledispatch
from typing import Any, Unpack

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist

from vgmm_numpyro.data.extras import Extras
from vgmm_numpyro.parts.prior import Prior
from vgmm_numpyro.ppl.inputs import UNCHECKED, Components, Observed, checked_inputs
from vgmm_numpyro.ppl.normals import chosen, is_exact, normal, row_normal
from vgmm_numpyro.ppl.rows import each_row, is_summing_out
from vgmm_numpyro.support.arrays import Array


def model(
    x: Any,
    prior: Prior,
    sample_weight: Any = None,
    groups: Any = None,
    labels: Any = None,
    rows: int | None = None,
    **extras: Unpack[Extras],
) -> None:
    """Each row picks a component, and is drawn from it. If x is None, so many `rows` are made."""
    p, observed = checked_inputs(x, prior, sample_weight, groups, labels, extras, rows)
    log_weights = sample_weights(p.weights, observed)
    components = sample_components(p.components, observed)
    observe(p.components, log_weights, components, observed)


@singledispatch
def sample_weights(prior: Any, rows: Observed) -> Array:
    """pi ~ Dirichlet(alpha_0), 10.39."""
    return jnp.log(numpyro.sample("weights", dist.Dirichlet(prior.concentration)))


@singledispatch
def sample_precision(form: Any, prior: Any, size: int) -> Array:
    """Lambda_k ~ Wishart(W_0, nu_0), 10.40."""
    wishart = dist.Wishart(prior.dof, prior.scale, **UNCHECKED)
    return numpyro.sample("precision", wishart.expand([size]).to_event(1))


@singledispatch
def sample_components(prior: Any, rows: Observed) -> Any:
    mean, precision = sample_mean_and_precision(prior, rows)
    return Components(sample_group_means(prior.group_means, mean, precision, rows), precision)


def sample_mean_and_precision(prior: Any, rows: Observed) -> tuple[Array, Array]:
    """mu_k ~ Normal(m_0, (beta_0 Lambda_k)^-1), 10.40."""
    precision = sample_precision(prior.form, prior, rows.size)
    each = normal(prior.mean, precision, worth=prior.mean_precision)
    return numpyro.sample("mean", each.to_event(1)), precision


@singledispatch
def sample_group_means(prior: Any, mean: Array, precision: Array, rows: Observed) -> Array:
    """Every group has the same means."""
    return mean


def observe(prior: Any, log_weights: Array, components: Any, rows: Observed) -> None:
    """z_n ~ Categorical(pi), 10.37, and x_n from component z_n."""
    if is_summing_out():
        return observe_mixture(prior, log_weights, components, rows)
    likelihood = row_distribution(prior, components, rows, guided=True)
    if rows.x is None and rows.label_terms is not None:
        log_weights += rows.label_terms  # A factor would not steer a simulation.
    with each_row(rows):
        z = numpyro.sample("assignment", dist.Categorical(logits=log_weights, **UNCHECKED))
        if rows.label_terms is not None:
            numpyro.factor("label", rows.label_terms[jnp.arange(rows.n_rows), z])
        numpyro.sample("x", likelihood(z), obs=rows.whole)


def observe_mixture(prior: Any, log_weights: Array, components: Any, rows: Observed) -> None:
    """The same with z_n summed out, 9.7."""
    log_weights = jax.nn.log_softmax(log_weights)
    each = row_distribution(prior, components, rows, guided=False)(None)
    with each_row(rows):
        if rows.label_terms is not None:
            log_weights += rows.label_terms
            numpyro.factor("label", jax.nn.logsumexp(log_weights, axis=-1))
        choice = dist.Categorical(logits=log_weights, **UNCHECKED)
        numpyro.sample("x", dist.MixtureSameFamily(choice, each, **UNCHECKED), obs=rows.whole)


@singledispatch
def row_distribution(prior: Any, components: Any, rows: Observed, guided: bool) -> Any:
    """x_n ~ Normal(mu_z, Lambda_z^-1), 10.38, as a function of z. None stands for every z."""
    if not (guided and is_exact(rows)) or components[1].ndim > 3:
        return row_normal(components, rows, guided)  # With rounding, gaps and more.
    return lambda z: normal(*chosen(components, z))
