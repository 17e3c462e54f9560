"""The posterior as `numpyro.param` sites.

Means and precisions are measured against the prior's, so the parameters have no units, and one
learning rate suits any data. The precision is learned as the Cholesky factor of
E[Lambda] = dof * scale, which leaves `dof` to set only its spread. In the same way, the weights'
concentration is a total and its shares.
"""

from collections.abc import Mapping
from dataclasses import fields, replace

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro.distributions import constraints

from vgmm_numpyro.arrays import Array, namespace, special
from vgmm_numpyro.families.gauss_wishart import GaussWishart
from vgmm_numpyro.mixture.belief import Belief
from vgmm_numpyro.mixture.prior import Prior
from vgmm_numpyro.result import Fit
from vgmm_numpyro.values import map_arrays

# The weights move slowly. Otherwise, of two components that start alike, one can take all the rows
# before the two have moved apart.
_WEIGHTS_PACE = 0.25


def guide_params(fit: Fit) -> dict[str, Array]:
    """The parameters under which `guide(x, fit.prior)` is the fit's posterior."""
    if not isinstance(fit, Fit):
        raise TypeError(f"guide_params takes a Fit, not {type(fit).__name__}")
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
    structure = prior.components.structure
    supports = {
        "q_mean": constraints.real,
        "q_concentration_logits": constraints.real,
        "q_remainder_logits": constraints.real,
        "q_dof": constraints.greater_than(structure.block(columns) - 1),
    }
    if structure.correlated:
        supports["q_precision_root"] = constraints.scaled_unit_lower_cholesky
    params = {
        name: numpyro.param(name, initial, constraint=supports.get(name, constraints.positive))
        for name, initial in jax.lax.stop_gradient(to_params(start, prior)).items()
    }
    return from_params(jax.tree.map(lambda param: jnp.asarray(param, x.dtype), params), prior)


def to_params(posterior: Belief, prior: Belief) -> dict[str, Array]:
    part, frame = posterior.components, prior.components
    root = frame.structure.free_entries(_inverse_root(frame) @ part.precision_root)
    xp, weights = namespace(root), {}
    for field in fields(prior.weights):
        array = getattr(posterior.weights, field.name)
        weights[f"q_{field.name}_total"] = array.sum()
        weights[f"q_{field.name}_logits"] = xp.log(array / array.mean()) / _WEIGHTS_PACE
    return weights | {
        "q_mean": (part.mean - frame.mean) @ frame.precision_root[0],
        "q_mean_precision": part.mean_precision,
        "q_dof": part.dof[: len(root)],
        "q_precision_root": root,
    }


def from_params(params: Mapping[str, Array], prior: Belief) -> Belief:
    frame, (components, columns) = prior.components, params["q_mean"].shape
    relative = frame.structure.matrices(params["q_precision_root"], (components, columns, columns))
    root = frame.precision_root @ relative
    dof = namespace(root).broadcast_to(params["q_dof"], (components,))
    softmax = special(root).softmax
    weights = {
        f.name: params[f"q_{f.name}_total"] * softmax(_WEIGHTS_PACE * params[f"q_{f.name}_logits"])
        for f in fields(prior.weights)
    }
    return Belief(
        replace(prior.weights, **weights),
        GaussWishart(
            mean=frame.mean + params["q_mean"] @ _inverse_root(frame),
            mean_precision=params["q_mean_precision"],
            dof=dof,
            scale=root @ root.mT / dof[:, None, None],
            structure=frame.structure,
        ),
    )


def _inverse_root(frame: GaussWishart) -> Array:
    return frame.inverse_scale_root[0] / frame.dof[0] ** 0.5
