"""A hyperprior over where the components lie and how wide they are, trained by SVI."""

from dataclasses import replace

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


def model(x, fit):
    centre = numpyro.sample("centre", dist.Normal(x.mean(0), 2 * x.std(0)).to_event(1))
    width = numpyro.sample("width", dist.LogNormal(np.log(x.std(0)), 2).to_event(1))
    prior = replace(fit.prior, mean=centre, scale=jnp.diag(1 / (fit.prior.dof * width**2)))
    blocks.likelihood(x, blocks.weights(prior), blocks.components(prior), prior)


def guide(x, fit):
    def normal(name, start, deviation):
        loc = numpyro.param(f"{name}_loc", start)
        scale = numpyro.param(f"{name}_scale", deviation, constraint=constraints.positive)
        return loc, scale

    widths = np.sqrt(fit.covariances.diagonal(0, 1, 2)).mean(0)
    numpyro.sample("centre", dist.Normal(*normal("centre", fit.means.mean(0), widths)).to_event(1))
    log_width = normal("width", np.log(widths), np.full(len(widths), 0.1))
    numpyro.sample("width", dist.LogNormal(*log_width).to_event(1))
    blocks.guide_assignments(x, blocks.guide_weights(fit), blocks.guide_components(fit), fit.prior)


rng = np.random.default_rng(0)
true_width = np.array([1.0, 2.0])
means = [10, -5] + 8 * true_width * rng.normal(size=(8, 2))
x = means.repeat(40, axis=0) + true_width * rng.normal(size=(320, 2))

fit = vg.fit(x, prior=vg.Prior(dof=10))
steps, key = 2000, jax.random.key(0)
adam = numpyro.optim.Adam(lambda step: 0.02 * (1 - step / steps))
svi = SVI(model, guide, adam, TraceEnum_ELBO(max_plate_nesting=1))
params = svi.run(key, steps, x, fit, progress_bar=False).params

sites = Predictive(guide, params=params, num_samples=1000)(key, x, fit)
data = vg.sites_to_arviz(sites, fit, dims={"centre": ["feature"], "width": ["feature"]})
print(az.summary(data, var_names=["centre", "width"], kind="stats"))
print(
    "The widths are within 0.5 of the truth:",
    np.abs(sites["width"].mean(0) - true_width).max() < 0.5,
)
