"""Guide distributions whose gradients flow through their draws alone."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from vgmm_numpyro.arrays import Array


class Pathwise(dist.Distribution):
    """Draws from `live` and scores with `frozen`: the same law, with its parameters held.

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
        return self.live.sample(key, sample_shape)

    def log_prob(self, value: Array, intermediates: Any = None) -> Array:
        return self.frozen.log_prob(value)


class PathwisePrecision(Pathwise):
    """Keeps draws positive definite. With few degrees of freedom, some round to singular."""

    def sample(self, key: jax.Array | None, sample_shape: tuple[int, ...] = ()) -> Array:
        draw = super().sample(key, sample_shape)
        rounding = 4 * draw.shape[-1] * float(np.finfo(draw.dtype).eps)
        diagonal = jnp.eye(draw.shape[-1]) if self.event_shape else 1
        return draw + rounding * diagonal * (draw + rounding * self.frozen.mean)
