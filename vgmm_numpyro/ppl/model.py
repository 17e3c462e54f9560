"""The Bayesian Gaussian mixture of PRML 10.2, with NumPyro's own densities.

Each function below is the textbook's statement. Another kind of part, such as stick-breaking
weights, registers its own statement under that function, in `sites/`. `UNCHECKED` only turns off
NumPyro's validation, and `guided` says that a guide gives the distribution of any hidden values.
"""

from functools import singledispatch
from typing import Any

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist

from vgmm_numpyro.parts.prior import Prior
from vgmm_numpyro.ppl.inputs import UNCHECKED, Components, Observed, checked_inputs
from vgmm_numpyro.ppl.normals import chosen, is_exact, row_normal
from vgmm_numpyro.ppl.row_weights import repeated
from vgmm_numpyro.support.arrays import Array


def model(
    x: Any, prior: Prior, sample_weight: Any = None, groups: Any = None, labels: Any = None
) -> None:
    """Each row picks a component, and is drawn from that component."""
    p, rows = checked_inputs(x, prior, sample_weight, groups, labels)
    log_weights = sample_weights(p.weights, rows)
    components = sample_components(p.components, rows)
    observe(p.components, log_weights, components, rows)


@singledispatch
def sample_weights(prior: Any, rows: Observed) -> Array:
    """pi ~ Dirichlet(alpha_0), 10.39."""
    return jnp.log(numpyro.sample("weights", dist.Dirichlet(prior.concentration)))


@singledispatch
def sample_precision(form: Any, prior: Any, size: int) -> Array:
    """Lambda_k ~ Wishart(W_0, nu_0), 10.40."""
    wishart = dist.Wishart(prior.dof, prior.scale, **UNCHECKED)
    return numpyro.sample("precision", wishart.expand([size]).to_event())


@singledispatch
def sample_components(prior: Any, rows: Observed) -> Any:
    """mu_k ~ Normal(m_0, (beta_0 Lambda_k)^-1), 10.40."""
    precision = sample_precision(prior.form, prior, rows.size)
    beta = prior.mean_precision
    normal = dist.MultivariateNormal(prior.mean, precision_matrix=beta * precision, **UNCHECKED)
    mean = numpyro.sample("mean", normal.to_event())
    return Components(sample_group_means(prior.group_means, mean, precision, rows), precision)


@singledispatch
def sample_group_means(prior: Any, mean: Array, precision: Array, rows: Observed) -> Array:
    """Every group has the same means."""
    return mean


def observe(prior: Any, log_weights: Array, components: Any, rows: Observed) -> None:
    """z_n ~ Categorical(pi), 10.37, and x_n from component z_n."""
    likelihood = row_distribution(prior, components, rows, guided=True)
    with numpyro.plate("rows", len(rows.x)), repeated(rows.weight):
        z = numpyro.sample("assignment", dist.Categorical(logits=log_weights, **UNCHECKED))
        if rows.label_terms is not None:
            numpyro.factor("label", rows.label_terms[jnp.arange(len(rows.x)), z])
        numpyro.sample("x", likelihood(z), obs=rows.x)


@singledispatch
def row_distribution(prior: Any, components: Any, rows: Observed, guided: bool) -> Any:
    """x_n ~ Normal(mu_z, Lambda_z^-1), 10.38, as a function of z. None stands for every z."""
    if not is_exact(rows):
        return row_normal(components, rows, guided)  # The same, over each row's rounding and gaps.

    def normal(z: Array) -> dist.Distribution:
        mean, precision = chosen(components, z)
        return dist.MultivariateNormal(mean, precision_matrix=precision, **UNCHECKED)

    return normal
