"""Weights that depend on a covariate, by a softmax regression. It is not conjugate, so SVI."""

import arviz as az
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.distributions import constraints
from numpyro.infer import SVI, Predictive, TraceEnum_ELBO

import vgmm_numpyro as vg
from vgmm_numpyro import blocks


def log_odds(design, coefficients):
    """Of each component against the first, (N, K)."""
    return jnp.pad(design @ coefficients, ((0, 0), (1, 0)))


def model(x, design, fit):
    shape = (design.shape[1], fit.n_components - 1)
    coefficients = numpyro.sample("coefficients", dist.Normal(0, 3).expand(shape).to_event(2))
    blocks.likelihood(x, log_odds(design, coefficients), blocks.components(fit.prior), fit.prior)


def guide(x, design, fit):
    start = np.zeros((design.shape[1], fit.n_components - 1))
    start[0] = np.log(fit.weights[1:] / fit.weights[0])
    loc = numpyro.param("loc", start)
    scale = numpyro.param("scale", np.full(start.shape, 0.1), constraint=constraints.positive)
    numpyro.sample("coefficients", dist.Normal(loc, scale).to_event(2))
    blocks.guide_assignments(x, log_odds(design, loc), blocks.guide_components(fit), fit.prior)


rng = np.random.default_rng(0)
design = np.column_stack([np.ones(2000), rng.normal(size=2000)])  # An intercept and the covariate
truth, means = np.array([[0, -0.5, -1], [0, 1.5, -1]]), np.array([[0, 0], [5, 0], [0, 5]])
x = means[(design @ truth + rng.gumbel(size=(2000, 3))).argmax(1)] + rng.normal(size=(2000, 2))

fit = vg.fit(x, 3)
steps, key = 2000, jax.random.key(0)
adam = numpyro.optim.Adam(lambda step: 0.02 * (1 - step / steps))
svi = SVI(model, guide, adam, TraceEnum_ELBO(max_plate_nesting=1))
params = svi.run(key, steps, x, design, fit, progress_bar=False).params

sites = Predictive(guide, params=params, num_samples=1000)(key, x, design, fit)
data = vg.sites_to_arviz(sites, fit, dims={"coefficients": ["term", "other_component"]})
print(az.summary(data, var_names=["coefficients"], kind="stats"))

order = np.linalg.norm(fit.means[:, None] - means, axis=-1).argmin(1)  # The fit has its own order.
expected, draws = truth[:, order[1:]] - truth[:, order[:1]], sites["coefficients"]
print("Simulated:", expected.ravel())
close = np.abs(draws.mean(0) - expected) < 3 * draws.std(0)
print("All are within 3 deviations of the truth:", close.all())
