"""Weights that follow a covariate, by a softmax regression. The year needs no centring."""

import jax.numpy as jnp
import judging
import numpy as np
import numpyro
import numpyro.distributions as dist

from vgmm_numpyro import blocks


def model(x, year, fit):
    prior = blocks.hyperprior(fit)
    with numpyro.plate("others", fit.n_components - 1):
        level = numpyro.sample("level", dist.Normal(0, 100))
        slope = numpyro.sample("slope", dist.Normal(0, 1))
    log_odds = jnp.pad(level + slope * year[:, None], ((0, 0), (1, 0)))  # Against the first.
    blocks.likelihood(x, log_odds, blocks.components(prior), prior)


def simulate(rng, n=1000):
    year, means = rng.normal(2000, 50, n), np.array([[5.0, 5.0], [7.5, 7.0]])
    second = rng.logistic(size=n) < -41 + 0.02 * year
    x = rng.normal(means[1 * second]) * judging.UNITS
    return (x, year), {"level": [-41.0], "slope": [0.02], "mean": means * judging.UNITS}


if __name__ == "__main__":
    judging.report(model, simulate)
