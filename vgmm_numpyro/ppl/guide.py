"""The mean-field guide q(Z) q(pi) prod_k q(mu_k | Lambda_k) q(Lambda_k), PRML 10.42.

As in `model.py`, each function is the textbook's statement, and other parts register their own.
`pathwise(make, q)` is the distribution `make(q)`, with gradients that vanish at the optimum.
"""

from functools import singledispatch
from typing import Any, Unpack

import jax
import numpyro
import numpyro.distributions as dist

from vgmm_numpyro.data.extras import Extras
from vgmm_numpyro.parts.prior import Prior
from vgmm_numpyro.ppl.inputs import UNCHECKED, Observed, checked_inputs
from vgmm_numpyro.ppl.normals import normal
from vgmm_numpyro.ppl.params import as_param_sites, initial_posterior
from vgmm_numpyro.ppl.pathwise import pathwise
from vgmm_numpyro.ppl.rows import each_row, is_summing_out
from vgmm_numpyro.support.arrays import Array


def guide(
    x: Any,
    prior: Prior,
    sample_weight: Any = None,
    groups: Any = None,
    labels: Any = None,
    **extras: Unpack[Extras],
) -> None:
    """The guide for `model`. Run it with `TraceEnum_ELBO(max_plate_nesting=1)`."""
    p, rows = checked_inputs(x, prior, sample_weight, groups, labels, extras)
    q = as_param_sites(initial_posterior(p, rows), p)
    sample_weights(q.weights)
    sample_components(q.components)
    sample_assignments(rows.log_weights(q.weights), q.components.density(), rows)


@singledispatch
def sample_weights(q: Any) -> None:
    """q(pi) = Dirichlet(alpha), 10.57."""
    numpyro.sample("weights", pathwise(dist.Dirichlet, q.concentration))


@singledispatch
def sample_precision(form: Any, q: Any) -> Array:
    """q(Lambda_k) = Wishart(W_k, nu_k), 10.59."""
    return numpyro.sample(
        "precision", pathwise(lambda q: dist.Wishart(q.dof, q.scale, **UNCHECKED), q)
    )


@singledispatch
def sample_components(q: Any) -> None:
    sample_group_means(q.group_means, q, *sample_mean_and_precision(q))


def sample_mean_and_precision(q: Any) -> tuple[Array, Array]:
    """q(mu_k | Lambda_k) = Normal(m_k, (beta_k Lambda_k)^-1), 10.59."""
    precision = sample_precision(q.form, q)

    def of_means(q: Any) -> dist.Distribution:
        return normal(q.mean, precision, worth=q.mean_precision)

    return numpyro.sample("mean", pathwise(of_means, q)), precision


@singledispatch
def sample_group_means(own: Any, q: Any, mean: Array, precision: Array) -> None:
    """Every group has the same means."""


def sample_assignments(log_weights: Array, density: Any, rows: Observed) -> None:
    """q(z_n) = Categorical(softmax(ln rho_n)), 10.46 to 10.49."""
    if is_summing_out():
        return
    # q(Z) is at its optimum for the other factors, so no gradient needs to pass through it.
    log_weights, density = jax.lax.stop_gradient((log_weights, density))
    share_hidden_values(density, rows)
    log_rho = log_weights + density(rows.for_densities).T
    if rows.label_terms is not None:
        log_rho += rows.label_terms
    # NumPyro cannot enumerate a single value, and a draw of it is exact anyway.
    infer = {"enumerate": "parallel"} if rows.size > 1 else {}
    with each_row(rows, in_guide=True):
        numpyro.sample("assignment", dist.Categorical(logits=log_rho, **UNCHECKED), infer=infer)


@singledispatch
def share_hidden_values(density: Any, rows: Observed) -> None:
    """Tell the model the distribution of any other hidden values, so that it can integrate them."""
