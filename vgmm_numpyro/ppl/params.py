"""The posterior as `numpyro.param` sites.

Means and precisions are measured against the prior's, so the parameters have no units, and one
learning rate suits any data. The precision is learned as the Cholesky factor of
E[Lambda] = dof * scale, which leaves `dof` to set only its spread.
"""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro.distributions import constraints

from vgmm_numpyro.arrays import Array
from vgmm_numpyro.families.dirichlet import Dirichlet
from vgmm_numpyro.families.gauss_wishart import GaussWishart
from vgmm_numpyro.mixture.belief import Belief
from vgmm_numpyro.mixture.prior import Prior
from vgmm_numpyro.result import Fit
from vgmm_numpyro.values import map_arrays


def guide_params(fit: Fit) -> dict[str, Array]:
    """The parameters under which `guide(x, fit.prior)` is the fit's posterior."""
    return to_params(fit.posterior, fit.prior.belief())


def guide_posterior(params: Mapping[str, Array], prior: Prior) -> Belief:
    """The posterior that SVI's parameters stand for, in the form of `fit.posterior`."""
    arrays = {name: np.asarray(param, np.float64) for name, param in params.items()}
    return from_params(arrays, map_arrays(np.asarray, prior).belief())


def posterior_sites(x: Array, prior: Belief) -> Belief:
    """Declare the parameters. Without `init_params`, each component starts at one of the rows."""
    components, columns = len(prior.weights.concentration), x.shape[1]
    count = jnp.full(components, len(x) / components)
    rows = x[np.linspace(0, len(x) - 1, components).astype(int)]
    scatter = count[:, None, None] * prior.components.covariance
    start = Belief(prior.weights.updated(count), prior.components.updated(count, rows, scatter))
    supports = {
        "q_concentration": constraints.positive,
        "q_mean": constraints.real,
        "q_mean_precision": constraints.positive,
        "q_dof": constraints.greater_than(columns - 1),
        "q_precision_root": constraints.scaled_unit_lower_cholesky,
    }
    params = {
        name: numpyro.param(name, initial, constraint=supports[name])
        for name, initial in jax.lax.stop_gradient(to_params(start, prior)).items()
    }
    return from_params(jax.tree.map(lambda param: jnp.asarray(param, x.dtype), params), prior)


def to_params(posterior: Belief, prior: Belief) -> dict[str, Array]:
    part, frame = posterior.components, prior.components
    return {
        "q_concentration": posterior.weights.concentration,
        "q_mean": (part.mean - frame.mean) @ frame.precision_root[0],
        "q_mean_precision": part.mean_precision,
        "q_dof": part.dof,
        "q_precision_root": _inverse_root(frame) @ part.precision_root,
    }


def from_params(params: Mapping[str, Array], prior: Belief) -> Belief:
    frame = prior.components
    root = frame.precision_root @ params["q_precision_root"]
    components = GaussWishart(
        mean=frame.mean + params["q_mean"] @ _inverse_root(frame),
        mean_precision=params["q_mean_precision"],
        dof=params["q_dof"],
        scale=root @ root.mT / params["q_dof"][:, None, None],
    )
    return Belief(Dirichlet(params["q_concentration"]), components)


def _inverse_root(frame: GaussWishart) -> Array:
    return frame.inverse_scale_root[0] / frame.dof[0] ** 0.5
