"""Guide distributions whose gradients flow through their draws alone."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from vgmm_numpyro.support.arrays import Array


def pathwise(make: Callable[[Any], dist.Distribution], parameters: Any) -> dist.Distribution:
    """`make(parameters)` as one event, since NumPyro cannot enumerate beside a plate of size 1."""
    return Pathwise(make(parameters), make(jax.lax.stop_gradient(parameters))).to_event()


class Pathwise(dist.Distribution):
    """Draws from `live` and scores with `frozen`: the same distribution, with its parameters held.

    That drops the score term of ln q, whose mean is zero ("sticking the landing"), so the
    gradient's noise vanishes at the optimum. It also declares the draws reparameterised.
    NumPyro's Wishart does not, though they are, and would get score-function gradients.
    """

    pytree_data_fields = ("live", "frozen")
    has_rsample = True

    def __init__(self, live: dist.Distribution, frozen: dist.Distribution) -> None:
        self.live, self.frozen = live, frozen
        super().__init__(live.batch_shape, live.event_shape, validate_args=False)

    @property
    def support(self) -> Any:
        return self.live.support

    def sample(self, key: jax.Array | None, sample_shape: tuple[int, ...] = ()) -> Array:
        draw = self.live.sample(key, sample_shape)
        if not isinstance(self.live, dist.Wishart | dist.Gamma):
            return draw
        # With few degrees of freedom, some draws of a precision would round to singular.
        rounding = 4 * draw.shape[-1] * float(np.finfo(draw.dtype).eps)
        diagonal = jnp.eye(draw.shape[-1]) if self.event_shape else 1
        return draw + rounding * diagonal * (draw + rounding * self.frozen.mean)

    def log_prob(self, value: Array, intermediates: Any = None) -> Array:
        return self.frozen.log_prob(value)
