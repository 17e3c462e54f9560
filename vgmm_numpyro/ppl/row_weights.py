"""Row weights, as a handler."""

from typing import Any

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from numpyro.primitives import Messenger

from vgmm_numpyro.support.arrays import Array


class repeated(Messenger):  # Named like NumPyro's own handlers.
    """Count each row's sites as many times as its weight, by a factor for the extra copies.

    `handlers.scale` would be simpler, but with an array it makes `TraceEnum_ELBO` silently wrong.
    """

    def __init__(self, weight: Array, suffix: str = "_copies") -> None:
        self.weight, self.suffix = weight, suffix
        super().__init__()

    def postprocess_message(self, msg: dict[str, Any]) -> None:
        counted = msg["type"] == "sample" and not msg["name"].endswith(self.suffix)
        if counted and self.weight is not None:
            extra = dist.Unit(
                (self.weight - 1) * msg["fn"].log_prob(msg["value"]), validate_args=False
            )
            numpyro.sample(msg["name"] + self.suffix, extra, obs=jnp.empty(0))
