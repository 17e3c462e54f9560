"""Each value has a known error, so the components are narrower than the rows look."""

import jax.numpy as jnp
import judging
import numpy as np

from vgmm_numpyro import blocks


def model(x, errors, fit):
    prior = blocks.hyperprior(fit)
    mean, precision = blocks.components(prior)
    noise = errors[:, None, :, None] ** 2 * np.eye(x.shape[1])
    blurred = blocks.Components(mean, jnp.linalg.inv(jnp.linalg.inv(precision) + noise))
    blocks.likelihood(x, blocks.weights(prior), blurred, prior)


def simulate(rng, n=1000):
    means, errors = np.array([[5000.0], [8000.0]]), rng.uniform(100, 1500, (n, 1))
    x = rng.normal(means[1 * (rng.random(n) < 0.35)], np.hypot(300, errors))
    return (x, errors), {"mean": means, "covariance": np.full((2, 1, 1), 300.0**2)}


if __name__ == "__main__":
    judging.report(model, simulate)
