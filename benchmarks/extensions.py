"""Four models that extend ours, each with rows simulated from it, in raw units.

Each `simulate` function gives the model's arguments but the fit, and the true values of some sites.
"""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from vgmm_numpyro import blocks

UNITS = np.array([1000.0, 0.01])


def covariate_weights(x, year, fit):
    prior = blocks.hyperprior(fit)
    with numpyro.plate("others", fit.n_components - 1):
        level = numpyro.sample("level", dist.Normal(0, 100))
        slope = numpyro.sample("slope", dist.Normal(0, 1))
    logits = jnp.pad(level + slope * year[:, None], ((0, 0), (1, 0)))
    blocks.likelihood(x, logits, blocks.components(prior), prior)


def simulate_covariate_weights(rng, n=1000):
    year = rng.normal(2000, 50, n)
    second = rng.logistic(size=n) < -1 + 0.02 * (year - 2000)
    means = np.array([[5.0, 5.0], [7.5, 7.0]])
    x = (means[1 * second] + rng.normal(size=(n, 2))) * UNITS
    return (x, year), {"level": [-41.0], "slope": [0.02], "mean": means * UNITS}


def known_errors(x, errors, fit):
    prior = blocks.hyperprior(fit)
    mean, precision = blocks.components(prior)
    noise = errors[:, None, :, None] ** 2 * np.eye(x.shape[1])
    blurred = blocks.Components(mean, jnp.linalg.inv(jnp.linalg.inv(precision) + noise))
    blocks.likelihood(x, blocks.weights(prior), blurred, prior)


def simulate_known_errors(rng, n=1000):
    means, errors = np.array([[5000.0], [8000.0]]), rng.uniform(100, 1500, (n, 1))
    x = rng.normal(means[1 * (rng.random(n) < 0.35)], np.hypot(300, errors))
    return (x, errors), {"mean": means, "precision": np.full((2, 1, 1), 300.0**-2)}


def shared_hyperprior(x, site, fit):
    prior = blocks.hyperprior(fit)
    spread = numpyro.sample("spread", dist.HalfNormal(x.std(0)).to_event(1))
    with numpyro.plate("sites", 20):
        shift = numpyro.sample("shift", dist.Normal(0, spread).to_event(1))
    mean, precision = blocks.components(prior)
    shifted = blocks.Components(mean + shift[site, None], precision)
    blocks.likelihood(x, blocks.weights(prior), shifted, prior)


def simulate_shared_hyperprior(rng, n=1000):
    site, means, spread = rng.integers(20, size=n), np.array([[5.0, 5.0], [8.0, 7.0]]), [0.6, 0.3]
    x = rng.normal(means[1 * (rng.random(n) < 0.35)] + rng.normal(0, spread, (20, 2))[site])
    return (x * UNITS, site), {"spread": spread * UNITS, "mean": means * UNITS}


def detection_limit(x, limit, fit):
    """Rows whose first column is below the limit were never seen."""
    prior = blocks.hyperprior(fit)
    log_weights, (mean, precision) = blocks.weights(prior), blocks.components(prior)
    first = dist.Normal(mean[:, 0], jnp.linalg.inv(precision)[:, 0, 0] ** 0.5)
    seen = jnp.exp(log_weights) @ (1 - first.cdf(limit))
    with numpyro.plate("seen", len(x)):
        numpyro.factor("truncation", -jnp.log(seen))
        blocks.likelihood(x, log_weights, (mean, precision), prior)


def simulate_detection_limit(rng, n=1200):
    means = np.array([[5.0, 5.0], [8.0, 7.0]])
    x = rng.normal(means[1 * (rng.random(n) < 0.3)]) * UNITS
    return (x[x[:, 0] > 4300], 4300.0), {"mean": means * UNITS, "weights": [0.7, 0.3]}


EXTENSIONS = {
    "Weights follow a covariate": (covariate_weights, simulate_covariate_weights),
    "Known errors": (known_errors, simulate_known_errors),
    "Groups share a hyperprior": (shared_hyperprior, simulate_shared_hyperprior),
    "A detection limit": (detection_limit, simulate_detection_limit),
}
