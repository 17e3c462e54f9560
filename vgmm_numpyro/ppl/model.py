"""The Bayesian Gaussian mixture of PRML 10.2, with NumPyro's own densities."""

from typing import Any

import numpyro
import numpyro.distributions as dist

from vgmm_numpyro.arrays import Array
from vgmm_numpyro.mixture.prior import Prior
from vgmm_numpyro.ppl.inputs import as_arrays

# NumPyro's test for positive definiteness rejects sound matrices whose columns differ in unit.
UNCHECKED: dict[str, Any] = {"validate_args": False}


def model(x: Any, prior: Prior) -> None:
    """Each row picks a component, and is drawn from that component's Gaussian."""
    x, prior = as_arrays(x, prior)
    weights, mean, precision = parameters(prior)
    with numpyro.plate("rows", len(x)):
        z = numpyro.sample("assignment", dist.Categorical(weights))  # 10.37
        numpyro.sample("x", normal(mean[z], precision[z]), obs=x)  # 10.38


def marginal_model(x: Any, prior: Prior) -> None:
    """The same model with the assignments summed out, for NUTS and automatic guides."""
    x, prior = as_arrays(x, prior)
    weights, mean, precision = parameters(prior)
    mixture = dist.MixtureSameFamily(dist.Categorical(weights), normal(mean, precision))
    with numpyro.plate("rows", len(x)):
        numpyro.sample("x", mixture, obs=x)


def parameters(prior: Prior) -> tuple[Array, Array, Array]:
    """Dirichlet weights (10.39), and a Gauss-Wishart for each component (10.40)."""
    weights = numpyro.sample("weights", dist.Dirichlet(prior.concentration))
    # The components are an event axis, since enumeration fails beside a plate of size one.
    wishart = dist.Wishart(prior.dof, prior.scale, **UNCHECKED).expand(weights.shape[-1:])
    precision = numpyro.sample("precision", wishart.to_event(1))
    mean = numpyro.sample("mean", normal(prior.mean, prior.mean_precision * precision).to_event(1))
    return weights, mean, precision


def normal(mean: Array, precision: Array) -> dist.Distribution:
    return dist.MultivariateNormal(mean, precision_matrix=precision, **UNCHECKED)
