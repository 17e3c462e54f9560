"""Which component goes in which slot."""

from __future__ import annotations

from typing import TypeVar

import numpy as np
from jaxtyping import Float, Int

from vgmm_numpyro.arrays import Array
from vgmm_numpyro.families.dirichlet import Dirichlet
from vgmm_numpyro.values import map_arrays

T = TypeVar("T")


def best_order(count: Float[Array, "*batch K"], prior: Dirichlet) -> Int[Array, "*batch K"]:
    """Sizes in the order of alpha_0, which maximises the bound. Among equals, heaviest first."""
    slots = np.argsort(-prior.concentration, axis=-1, kind="stable")
    rank = np.broadcast_to(np.argsort(slots, axis=-1), count.shape)
    return np.take_along_axis(np.argsort(-count, axis=-1, kind="stable"), rank, axis=-1)


def reordered(components: T, order: Int[Array, "*batch K"]) -> T:
    """Pick along the component axis of every array in a value."""

    def pick(array: np.ndarray) -> np.ndarray:
        index = order.reshape(order.shape + (1,) * (array.ndim - order.ndim))
        return np.take_along_axis(array, index, axis=order.ndim - 1)

    return map_arrays(pick, components)
