"""The context of the rows' sites: their plate, their weights, and whether z is summed out."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from numpyro.primitives import Messenger

from vgmm_numpyro.ppl.inputs import Observed
from vgmm_numpyro.support.arrays import Array

COPIES = "_copies"
"""What ends the name of the factor that weighs a site."""
FACTOR_SITES = ("factor_centre", "factor_loadings", "factor_noise_precision", "factor_penalty")
HIDDEN_SITES = ("assignment", "gap_mean", "gap_precision", "scale_rate", *FACTOR_SITES)
"""Those that summing out removes."""

_SUMMING_OUT = ContextVar("summing_out", default=False)


@contextmanager
def summing_out() -> Iterator[None]:
    """Inside this, no model or guide that is made of the blocks has assignments."""
    token = _SUMMING_OUT.set(True)
    try:
        yield
    finally:
        _SUMMING_OUT.reset(token)


def is_summing_out() -> bool:
    return _SUMMING_OUT.get()


@contextmanager
def each_row(rows: Observed, in_guide: bool = False) -> Iterator[None]:
    """A plate over the rows, unless the caller is inside one already."""
    plate = numpyro.plate("rows", rows.n_rows)
    suffix = f"_in_guide{COPIES}" if in_guide else COPIES
    with plate if plate.dim == -1 else nullcontext(), repeated(rows.weight, suffix):
        yield


class repeated(Messenger):  # Named like NumPyro's own handlers.
    """Count each row's sites as many times as its weight, by a factor for the extra copies.

    `handlers.scale` would be simpler, but with an array it makes `TraceEnum_ELBO` silently wrong.
    """

    def __init__(self, weight: Array, suffix: str) -> None:
        self.weight, self.suffix = weight, suffix
        super().__init__()

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] == "sample" and self.weight is not None:
            msg["infer"] = msg["infer"] | {"row_weight": self.weight}

    def postprocess_message(self, msg: dict[str, Any]) -> None:
        counted = msg["type"] == "sample" and not msg["name"].endswith(self.suffix)
        if counted and self.weight is not None:
            extra = dist.Unit(
                (self.weight - 1) * msg["fn"].log_prob(msg["value"]), validate_args=False
            )
            numpyro.sample(msg["name"] + self.suffix, extra, obs=jnp.empty(0))
