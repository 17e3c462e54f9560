"""The arguments of the model and guide, as JAX arrays."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from vgmm_numpyro.arrays import Array
from vgmm_numpyro.data.prior_checks import checked_prior
from vgmm_numpyro.data.table import as_table
from vgmm_numpyro.mixture.prior import COMPONENT_FIELDS, Prior
from vgmm_numpyro.values import map_arrays


def as_arrays(x: Any, prior: Prior) -> tuple[Array, Prior]:
    """(N, D) rows and a complete prior, in JAX's current float type."""
    rows = _floats(x if isinstance(x, jax.Array) else as_table(x).values)
    rows = rows[:, None] if rows.ndim == 1 else rows
    return rows, prior_arrays(prior, rows.shape[1])


def prior_arrays(prior: Prior, columns: int) -> Prior:
    whole = isinstance(prior, Prior) and set(COMPONENT_FIELDS) <= prior.given().keys()
    if not whole or np.ndim(prior.concentration) != 1:
        raise ValueError(
            "the model and guide need a vg.Prior with every field, and with a concentration "
            "for each component; fit.prior is one"
        )
    resolution = np.zeros(columns) if prior.resolution is None else prior.resolution
    prior = replace(prior, resolution=resolution)
    if not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(prior)):
        prior = checked_prior(prior, np.size(prior.concentration), columns)
    # The resolution stays as it is, so that the model can see that it is zero, even under `jit`.
    return replace(map_arrays(_floats, prior), resolution=prior.resolution)


def _floats(array: Any) -> Array:
    return jnp.asarray(array, dtype=jnp.result_type(float))
