"""The pass: rows and a posterior in, a summary and the rows' share of the ELBO out."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import reduce

import numpy as np

from vgmm_numpyro.arrays import Array
from vgmm_numpyro.data.source import Source
from vgmm_numpyro.families.linalg import diagonal
from vgmm_numpyro.families.quadratic import Quadratic
from vgmm_numpyro.inference.kernels import (
    ACCURACY,
    Block,
    Kernel,
    Sums,
    choose_kernel,
    expansion_error,
)
from vgmm_numpyro.mixture.summary import Summary
from vgmm_numpyro.values import map_arrays

_BLOCK_ROWS = 1024


class Rows(ABC):
    """Scaled rows, held in the form that passes over them are quickest in."""

    widest_expansion: int

    def __init__(self, source: Source, dtype: str = "float64") -> None:
        self.source, self.count, self.dtype = source, source.table.count, dtype
        self._load()

    def sweep(self, log_rho: Quadratic) -> tuple[Summary, Array]:
        """Share each row among the components by the softmax of `log_rho`."""
        blur = self.source.blur
        kernel = choose_kernel(log_rho.blurred(blur), self.dtype, self.widest_expansion)
        if self.dtype != "float64":
            kernel = map_arrays(lambda array: array.astype(self.dtype), kernel)
        sums = reduce(add_sums, self._sums(kernel))
        moments, entropy, evidence = (np.asarray(part, np.float64) for part in sums)
        summary = Summary.from_moments(*kernel.unpack(moments), entropy)
        if self.dtype != "float64" and not _accurate(log_rho, summary, self.dtype):
            self.dtype = "float64"
            self._load()
            return self.sweep(log_rho)
        return summary.blurred(blur), evidence

    @abstractmethod
    def _load(self) -> None:
        """Lay out the source's rows in the current dtype."""

    @abstractmethod
    def _sums(self, kernel: Kernel) -> Iterable[Sums]:
        """The kernel's sums over disjoint parts of the rows, in a fixed order."""


class EagerRows(Rows):
    """On NumPy, for jobs that end before JAX would have started."""

    widest_expansion = 40  # The blocks keep their pairs from pass to pass.

    def _load(self) -> None:
        z, weight = self.source.part(slice(None))
        rows, weight = with_ones(z).astype(self.dtype), weight.astype(self.dtype)
        starts = range(0, z.shape[1], _BLOCK_ROWS)
        parts = (slice(start, start + _BLOCK_ROWS) for start in starts)
        self._blocks = [Block(rows[:, part], weight[part]) for part in parts]

    def _sums(self, kernel: Kernel) -> Iterable[Sums]:
        return map(kernel, self._blocks)


def _accurate(log_rho: Quadratic, summary: Summary, dtype: str) -> bool:
    """Whether `dtype` had the digits for these rows. Outliers and collinear columns need more."""
    variances = diagonal(summary.scatter) / np.maximum(summary.count, 1)[..., None]
    reach = np.abs(log_rho.centre) + np.sqrt(np.abs(variances))
    return expansion_error(log_rho, dtype, reach) < ACCURACY[dtype]


def add_sums(first: Sums, second: Sums) -> Sums:
    """Add in float64, whatever the blocks were computed in."""
    return Sums(*(a.astype(np.float64) + b for a, b in zip(first, second, strict=True)))


def with_ones(z: np.ndarray) -> np.ndarray:
    return np.concatenate([np.ones_like(z[:1]), z])
