"""The posterior as `numpyro.param` sites.

Means and precisions are measured against the prior's, so the parameters have no units, and one
learning rate suits any data. The precision is learned as the Cholesky factor of
E[Lambda] = dof * scale, which leaves `dof` to set only its spread. In the same way, the weights'
concentration is a total and its shares.
"""

from collections.abc import Mapping
from dataclasses import fields, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro.distributions import constraints

from vgmm_numpyro.arrays import Array, namespace, special
from vgmm_numpyro.errors import InputTypeError
from vgmm_numpyro.families.gauss_wishart import GaussWishart
from vgmm_numpyro.families.group_means import GroupMeans
from vgmm_numpyro.fitted import Fitted
from vgmm_numpyro.mixture.belief import Belief, Weights
from vgmm_numpyro.mixture.prior import Prior
from vgmm_numpyro.values import map_arrays

# The weights move slowly. Otherwise, of two components that start alike, one can take all the rows
# before the two have moved apart.
_WEIGHTS_PACE = 0.25


def guide_params(fit: Fitted) -> dict[str, Array]:
    """The parameters under which `guide(x, fit.prior)` is the fit's posterior."""
    if not isinstance(fit, Fitted):
        raise InputTypeError(f"guide_params takes a Fit, not {type(fit).__name__}")
    return to_params(fit.posterior, fit.prior)


def guide_posterior(params: Mapping[str, Array], prior: Prior) -> Belief:
    """The posterior that SVI's parameters stand for, in the form of `fit.posterior`."""
    arrays = {name: np.asarray(param, np.float64) for name, param in params.items()}
    belief = map_arrays(np.asarray, prior).belief()
    weights = weights_from(arrays, belief.weights) if "q_concentration_total" in arrays else None
    return Belief(weights or belief.weights, **components_from(arrays, belief.components))


def to_params(posterior: Belief, prior: Prior) -> dict[str, Array]:
    return of_weights(posterior.weights) | of_components(posterior, prior.components())


def declared(initial: dict[str, Array], frame: GaussWishart | None = None) -> dict[str, Array]:
    """The current values of parameters that start at `initial`."""
    free = ("q_mean", "q_concentration_logits", "q_remainder_logits", "q_offset", "q_own")
    supports = dict.fromkeys(free, constraints.real)
    if frame is not None:
        supports["q_dof"] = constraints.greater_than(frame.structure.block(frame.columns) - 1)
        if frame.structure.correlated:
            supports["q_precision_root"] = constraints.scaled_unit_lower_cholesky
    floats = partial(jnp.asarray, dtype=jnp.result_type(float))
    return {
        name: floats(
            numpyro.param(name, floats(start), constraint=supports.get(name, constraints.positive))
        )
        for name, start in jax.lax.stop_gradient(initial).items()
    }


def of_weights(weights: Weights) -> dict[str, Array]:
    params = {}
    for field in fields(weights):
        array = getattr(weights, field.name)
        shares = array / array.mean(-1, keepdims=True)
        params[f"q_{field.name}_total"] = array.sum(-1)
        params[f"q_{field.name}_logits"] = namespace(array).log(shares) / _WEIGHTS_PACE
    return params


def weights_from(params: Mapping[str, Array], like: Weights) -> Weights:
    def array(name: str) -> Array:
        logits = _WEIGHTS_PACE * params[f"q_{name}_logits"]
        return params[f"q_{name}_total"][..., None] * special(logits).softmax(logits, axis=-1)

    return replace(like, **{field.name: array(field.name) for field in fields(like)})


def of_components(posterior: Belief, frame: GaussWishart) -> dict[str, Array]:
    part, own = posterior.components, posterior.group_means
    root = frame.structure.free_entries(_inverse_root(frame) @ part.precision_root)
    params = {
        "q_mean": (part.mean - frame.mean) @ frame.precision_root[0],
        "q_mean_precision": part.mean_precision,
        "q_dof": part.dof[: len(root)],
        "q_precision_root": root,
    }
    if own is None:
        return params
    offset = own.offset @ frame.precision_root[0]
    return params | {"q_offset": offset, "q_group_precision": own.precision, "q_own": own.own}


def components_from(params: Mapping[str, Array], frame: GaussWishart) -> dict[str, Any]:
    """The `components` and `group_means` of a posterior."""
    (components, columns), own = params["q_mean"].shape, None
    relative = frame.structure.matrices(params["q_precision_root"], (components, columns, columns))
    root = frame.precision_root @ relative
    dof = namespace(root).broadcast_to(params["q_dof"], (components,))
    shared = GaussWishart(
        mean=frame.mean + params["q_mean"] @ _inverse_root(frame),
        mean_precision=params["q_mean_precision"],
        dof=dof,
        scale=root @ root.mT / dof[:, None, None],
        structure=frame.structure,
    )
    if "q_offset" in params:
        offset = params["q_offset"] @ _inverse_root(frame)
        own = GroupMeans(offset, params["q_group_precision"], params["q_own"])
    return {"components": shared, "group_means": own}


def _inverse_root(frame: GaussWishart) -> Array:
    return frame.inverse_scale_root[0] / frame.dof[0] ** 0.5
