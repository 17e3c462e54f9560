"""The mean-field guide q(Z) q(pi) prod_k q(mu_k | Lambda_k) q(Lambda_k), PRML 10.42."""

from typing import Any

import jax
import numpyro
import numpyro.distributions as dist

from vgmm_numpyro.arrays import Array
from vgmm_numpyro.families.dirichlet import Dirichlet
from vgmm_numpyro.mixture.belief import Belief
from vgmm_numpyro.mixture.prior import Prior
from vgmm_numpyro.ppl.inputs import as_arrays
from vgmm_numpyro.ppl.params import posterior_sites
from vgmm_numpyro.ppl.pathwise import Pathwise, PathwisePrecision
from vgmm_numpyro.ppl.variants import UNCHECKED, normal, precision_law, repeated


def guide(x: Any, prior: Prior, sample_weight: Any = None) -> None:
    """The guide for `model`. Run it with `TraceEnum_ELBO(max_plate_nesting=1)`."""
    x, prior = as_arrays(x, prior)
    posterior = posterior_sites(x, prior.belief())
    parameters(posterior)
    # q(Z) is at its optimum for the other factors, so no gradient needs to pass through it.
    logits = jax.lax.stop_gradient(posterior).log_rho().blurred(prior.blur)(x.T).T
    # NumPyro cannot enumerate a single value, and a draw of it is exact anyway.
    infer = {"enumerate": "parallel"} if logits.shape[1] > 1 else {}
    with numpyro.plate("rows", len(x)), repeated(sample_weight, len(x), "_copies_in_guide"):
        numpyro.sample("assignment", dist.Categorical(logits=logits, **UNCHECKED), infer=infer)


def parameters(posterior: Belief) -> None:
    """The weights (10.57) and the Gauss-Wisharts (10.59)."""
    both, part = (posterior, jax.lax.stop_gradient(posterior)), posterior.components
    name = "weights" if isinstance(posterior.weights, Dirichlet) else "sticks"
    numpyro.sample(name, Pathwise(*map(_weights, both)).to_event())
    free = numpyro.sample("precision", PathwisePrecision(*map(_precision, both)).to_event())
    precision = part.structure.matrices(free, part.scale.shape)
    numpyro.sample("mean", Pathwise(*(_mean(q, precision) for q in both)).to_event())


def _weights(q: Belief) -> dist.Distribution:
    if isinstance(q.weights, Dirichlet):
        return dist.Dirichlet(q.weights.concentration)
    return dist.Beta(*q.weights.sticks.concentration.T)


def _precision(q: Belief) -> dist.Distribution:
    return precision_law(q.components.structure, q.components.dof, q.components.scale)


def _mean(q: Belief, precision: Array) -> dist.Distribution:
    return normal(q.components.mean, q.components.mean_precision[:, None, None] * precision)
