"""Rows whose first column is below a limit were never seen, so the mixture is truncated."""

import jax.numpy as jnp
import judging
import numpy as np
import numpyro
import numpyro.distributions as dist

from vgmm_numpyro import blocks


def model(x, limit, fit):
    prior = blocks.hyperprior(fit)
    log_weights, components = blocks.weights(prior), blocks.components(prior)
    deviations = jnp.linalg.inv(components.precision)[:, 0, 0] ** 0.5
    seen = jnp.exp(log_weights) @ (1 - dist.Normal(components.mean[:, 0], deviations).cdf(limit))
    with numpyro.plate("seen", len(x)):
        numpyro.factor("truncation", -jnp.log(seen))
        blocks.likelihood(x, log_weights, components, prior)


def simulate(rng, n=1200):
    means = np.array([[5.0, 5.0], [8.0, 7.0]])
    x = rng.normal(means[1 * (rng.random(n) < 0.3)]) * judging.UNITS
    return (x[x[:, 0] > 4300], 4300.0), {"mean": means * judging.UNITS, "weights": [0.7, 0.3]}


if __name__ == "__main__":
    judging.report(model, simulate)
