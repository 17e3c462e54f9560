"""The Bayesian Gaussian mixture of PRML 10.2, with NumPyro's own densities."""

from typing import Any

import numpyro
import numpyro.distributions as dist

from vgmm_numpyro.arrays import Array
from vgmm_numpyro.mixture.prior import Prior
from vgmm_numpyro.ppl import variants
from vgmm_numpyro.ppl.inputs import as_arrays
from vgmm_numpyro.ppl.variants import UNCHECKED, normal, repeated


def model(x: Any, prior: Prior, sample_weight: Any = None) -> None:
    """Each row picks a component, and is drawn from that component's Gaussian."""
    x, prior = as_arrays(x, prior)
    choice, mean, precision = parameters(prior)
    with numpyro.plate("rows", len(x)), repeated(sample_weight, len(x)):
        z = numpyro.sample("assignment", choice)  # 10.37
        numpyro.sample("x", normal(mean[z], precision[z], prior.blur), obs=x)  # 10.38


def marginal_model(x: Any, prior: Prior, sample_weight: Any = None) -> None:
    """The same model with the assignments summed out, for NUTS and automatic guides."""
    x, prior = as_arrays(x, prior)
    choice, mean, precision = parameters(prior)
    with numpyro.plate("rows", len(x)), repeated(sample_weight, len(x)):
        components = normal(mean, precision, prior.blur)
        numpyro.sample("x", dist.MixtureSameFamily(choice, components), obs=x)


def parameters(prior: Prior) -> tuple[dist.Distribution, Array, Array]:
    """Dirichlet weights (10.39), and a Gauss-Wishart for each component (10.40)."""
    if prior.has_sticks:
        choice = variants.stick_breaking(prior)
    else:
        choice = dist.Categorical(numpyro.sample("weights", dist.Dirichlet(prior.concentration)))
    if prior.covariance == "full":
        wishart = dist.Wishart(prior.dof, prior.scale, **UNCHECKED)
        # Not a plate: NumPyro cannot enumerate beside one of size 1.
        precision = numpyro.sample("precision", wishart.expand(choice.probs.shape).to_event())
    else:
        precision = variants.constrained_precision(prior)
    mean = numpyro.sample("mean", normal(prior.mean, prior.mean_precision * precision).to_event())
    return choice, mean, precision
