"""Sums over the components, which are the first axis. SciPy's take several times as long."""

from __future__ import annotations

import numpy as np

from vgmm_numpyro.support.arrays import Array, Float, Int


def softmax(logits: Float[Array, "K N"]) -> Float[Array, "K N"]:
    shares, _ = _relative(logits)
    shares /= shares.sum(0)
    return shares


def log_sum_exp(logits: Float[Array, "K N"]) -> Float[Array, " N"]:
    shares, top = _relative(logits)
    return top + np.log(shares.sum(0))


def best(logits: Float[Array, "K N"]) -> Int[Array, " N"]:
    """`argmax(0)`, without the transposed copy that NumPy makes."""
    earliness = np.arange(len(logits), 0, -1, dtype=np.int16)[:, None]
    return len(logits) - ((logits == logits.max(0)) * earliness).max(0).astype(np.intp)


def _relative(logits: Float[Array, "K N"]) -> tuple[Float[Array, "K N"], Float[Array, " N"]]:
    top = logits.max(0)
    shares = logits - top
    return np.exp(shares, out=shares), top
