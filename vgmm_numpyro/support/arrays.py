"""What lets one formula run on NumPy, under `jax.jit` and inside the guide."""

from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.special

if TYPE_CHECKING:
    from jaxtyping import Bool, Float, Int
else:  # They only document shapes, and jaxtyping takes longer to import than a small fit.
    Bool = Float = Int = Any

__all__ = ["Array", "Bool", "Float", "Int", "namespace", "special"]

type Array = Any
"""A NumPy or JAX array. Naming JAX's type would import JAX."""

_OF_NUMPY = np.ndarray, np.generic


def namespace(*arrays: Array) -> Any:
    """`jax.numpy` if any of the arrays is JAX's, otherwise NumPy."""
    for array in arrays:
        if not isinstance(array, _OF_NUMPY):
            return array.__array_namespace__()
    return np


def special(*arrays: Array) -> Any:
    """The special functions that go with `namespace(*arrays)`."""
    if namespace(*arrays) is np:
        return scipy.special
    from jax.scipy import special as jax_special

    return jax_special
