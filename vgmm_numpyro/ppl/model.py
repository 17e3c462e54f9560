"""The Bayesian Gaussian mixture of PRML 10.2, with NumPyro's own densities."""

from typing import Any

from vgmm_numpyro.mixture.prior import Prior
from vgmm_numpyro.ppl.inputs import model_prior
from vgmm_numpyro.ppl.model_blocks import components, likelihood, marginal_likelihood, weights


def model(
    x: Any, prior: Prior, sample_weight: Any = None, groups: Any = None, labels: Any = None
) -> None:
    """Each row picks a component, and is drawn from that component's Gaussian."""
    prior = model_prior(x, prior, groups, labels)
    likelihood(x, weights(prior, groups), components(prior, groups), prior, sample_weight, labels)


def marginal_model(
    x: Any, prior: Prior, sample_weight: Any = None, groups: Any = None, labels: Any = None
) -> None:
    """The same model with the assignments summed out, for NUTS and automatic guides."""
    prior = model_prior(x, prior, groups, labels)
    log_weights, parts = weights(prior, groups), components(prior, groups)
    marginal_likelihood(x, log_weights, parts, prior, sample_weight, labels)
