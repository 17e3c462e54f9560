"""The mean-field guide q(Z) q(pi) prod_k q(mu_k | Lambda_k) q(Lambda_k), PRML 10.42."""

from typing import Any

import jax
import numpyro
import numpyro.distributions as dist

from vgmm_numpyro.arrays import Array
from vgmm_numpyro.mixture.belief import Belief
from vgmm_numpyro.mixture.prior import Prior
from vgmm_numpyro.ppl.inputs import as_arrays
from vgmm_numpyro.ppl.model import UNCHECKED, normal
from vgmm_numpyro.ppl.params import posterior_sites
from vgmm_numpyro.ppl.pathwise import Pathwise, PathwiseWishart


def guide(x: Any, prior: Prior) -> None:
    """The guide for `model`. Run it with `TraceEnum_ELBO(max_plate_nesting=1)`."""
    x, prior = as_arrays(x, prior)
    posterior = posterior_sites(x, prior.belief())
    parameters(posterior)
    # q(Z) is at its optimum for the other factors, so no gradient needs to pass through it.
    logits = jax.lax.stop_gradient(posterior).log_rho()(x.T).T
    # NumPyro cannot enumerate a single value, and a draw of it is exact anyway.
    infer = {"enumerate": "parallel"} if logits.shape[1] > 1 else {}
    with numpyro.plate("rows", len(x)):
        numpyro.sample("assignment", dist.Categorical(logits=logits, **UNCHECKED), infer=infer)


def parameters(posterior: Belief) -> None:
    """The Dirichlet (10.57) and the Gauss-Wisharts (10.59)."""
    both = posterior, jax.lax.stop_gradient(posterior)
    numpyro.sample("weights", Pathwise(*map(_weights, both)))
    precision = numpyro.sample("precision", PathwiseWishart(*map(_precision, both)).to_event(1))
    numpyro.sample("mean", Pathwise(*(_mean(q, precision) for q in both)).to_event(1))


def _weights(q: Belief) -> dist.Distribution:
    return dist.Dirichlet(q.weights.concentration)


def _precision(q: Belief) -> dist.Distribution:
    return dist.Wishart(q.components.dof, scale_tril=q.components.scale_root, **UNCHECKED)


def _mean(q: Belief, precision: Array) -> dist.Distribution:
    return normal(q.components.mean, q.components.mean_precision[:, None, None] * precision)
