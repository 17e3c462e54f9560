"""Each of 20 laboratories shifts its rows, and a hyperprior learns how far such shifts go."""

import judging
import numpy as np
import numpyro
import numpyro.distributions as dist

from vgmm_numpyro import blocks


def model(x, laboratory, fit):
    prior = blocks.hyperprior(fit)
    spread = numpyro.sample("spread", dist.HalfNormal(judging.UNITS).to_event(1))
    with numpyro.plate("laboratories", 20):
        shift = numpyro.sample("shift", dist.Normal(0, spread).to_event(1))
    mean, precision = blocks.components(prior)
    shifted = blocks.Components(mean + shift[laboratory, None], precision)
    blocks.likelihood(x, blocks.weights(prior), shifted, prior)


def simulate(rng, n=1000):
    laboratory, means, spread = rng.integers(20, size=n), np.array([[5, 5], [8, 7]]), [0.6, 0.3]
    shifts = rng.normal(0, spread, (20, 2))
    x = rng.normal(means[1 * (rng.random(n) < 0.35)] + shifts[laboratory]) * judging.UNITS
    return (x, laboratory), {"spread": spread * judging.UNITS, "mean": means * judging.UNITS}


if __name__ == "__main__":
    judging.report(model, simulate)
