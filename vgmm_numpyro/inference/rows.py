"""The pass: rows and a posterior in, a summary and the rows' share of the ELBO out."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import reduce

import numpy as np

from vgmm_numpyro.arrays import Array
from vgmm_numpyro.families.quadratic import Quadratic
from vgmm_numpyro.inference.kernels import Block, Kernel, Sums, choose_kernel
from vgmm_numpyro.mixture.summary import Summary
from vgmm_numpyro.values import map_arrays

_BLOCK_ROWS = 1024


class Rows(ABC):
    """Scaled rows, held in the form that passes over them are quickest in."""

    count: float
    dtype: str
    widest_expansion: int

    def sweep(self, log_rho: Quadratic) -> tuple[Summary, Array]:
        """Share each row among the components by the softmax of `log_rho`."""
        kernel = choose_kernel(log_rho, self.dtype, self.widest_expansion)
        if self.dtype != "float64":
            kernel = map_arrays(lambda array: array.astype(self.dtype), kernel)
        sums = reduce(add_sums, self._sums(kernel))
        moments, entropy, evidence = (np.asarray(part, np.float64) for part in sums)
        return Summary.from_moments(*kernel.unpack(moments), entropy), evidence

    @abstractmethod
    def _sums(self, kernel: Kernel) -> Iterable[Sums]:
        """The kernel's sums over disjoint parts of the rows, in a fixed order."""


class EagerRows(Rows):
    """On NumPy, for jobs that end before JAX would have started. Takes batches of posteriors."""

    widest_expansion = 40  # The blocks keep their pairs from pass to pass.

    def __init__(self, z: np.ndarray, dtype: str = "float64") -> None:
        self.z, self.count, self.dtype = z, z.shape[1], dtype
        rows, weight = with_ones(z).astype(dtype), np.ones(z.shape[1], dtype)
        starts = range(0, z.shape[1], _BLOCK_ROWS)
        parts = (slice(start, start + _BLOCK_ROWS) for start in starts)
        self._blocks = [Block(rows[:, part], weight[part]) for part in parts]

    def _sums(self, kernel: Kernel) -> Iterable[Sums]:
        return map(kernel, self._blocks)


def add_sums(first: Sums, second: Sums) -> Sums:
    """Add in float64, whatever the blocks were computed in."""
    return Sums(*(a.astype(np.float64) + b for a, b in zip(first, second, strict=True)))


def with_ones(z: np.ndarray) -> np.ndarray:
    return np.concatenate([np.ones_like(z[:1]), z])
