"""The pass: rows and a posterior in, a summary and the rows' share of the ELBO out."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import reduce
from typing import NamedTuple, Protocol

import numpy as np
from jaxtyping import Float, Int

from vgmm_numpyro.arrays import Array
from vgmm_numpyro.data.source import Source
from vgmm_numpyro.families import expansion
from vgmm_numpyro.families.expansion import ACCURACY
from vgmm_numpyro.families.linalg import diagonal
from vgmm_numpyro.families.quadratic import Quadratic
from vgmm_numpyro.inference.kernels import Block, Kernel, Sums, choose_kernel
from vgmm_numpyro.inference.layout import Shelf, packed, shelves
from vgmm_numpyro.mixture.summary import Summary
from vgmm_numpyro.values import map_arrays

_BLOCK_ROWS = 1024


class Result(NamedTuple):
    """What the kernel found in some of the rows."""

    sums: Sums
    by_run: Float[Array, "*batch K U D+1"]
    shelf: Shelf


class Sweeping(Protocol):
    """What a fit needs of its rows."""

    source: Source
    count: float
    """The rows that a pass reads, which tolerances go by."""
    total: float
    """With any that are known only by their summary."""

    def sweep(self, log_rho: Quadratic) -> tuple[Summary, Array]: ...

    def missed(self, log_rho: Quadratic) -> Float[Array, "K G D"]: ...


class Rows(ABC):
    """Scaled rows, held in the form that passes over them are quickest in."""

    widest_expansion: int

    def __init__(self, source: Source, dtype: str = "float64") -> None:
        self.source, self.dtype = source, dtype
        self.count = self.total = source.table.count
        self._load()

    def sweep(self, log_rho: Quadratic) -> tuple[Summary, Array]:
        """Share each row among the components by the softmax of `log_rho`."""
        summaries, evidences = zip(*self.source.table.from_all(self._sweep(log_rho)), strict=True)
        return reduce(Summary.merged, summaries), sum(evidences)

    def _sweep(self, log_rho: Quadratic) -> tuple[Summary, Array]:
        """This process's rows."""
        (kernel, tilt), blur = self._prepared(log_rho, self.source.table.n_groups), self.source.blur
        by_group = None if tilt is None else np.zeros(tilt.shape)
        sums = reduce(add_sums, (_filed(each, by_group) for each in self._results(kernel, tilt)))
        moments, entropy, evidence = (np.asarray(part, np.float64) for part in sums)
        summary = Summary.from_moments(kernel.unpacked(moments), kernel.origin, entropy, by_group)
        if self.source.diagonal:
            summary = replace(summary, scatter=summary.scatter * np.eye(len(blur)))
        if self.dtype != "float64" and not _accurate(log_rho, summary, self.dtype):
            self.dtype = "float64"
            self._load()
            return self._sweep(log_rho)
        return summary.blurred(blur), evidence

    def missed(self, log_rho: Quadratic) -> Float[Array, "K G D"]:
        """How many of each component's rows lack each column, by group or in one."""
        kernel, tilt = self._prepared(log_rho, max(self.source.table.n_groups, 1))
        totals = np.zeros(tilt[..., 1:].shape)
        for _, by_run, shelf in self._results(kernel, tilt):
            if shelf.gaps is not None:
                lacks = (shelf.gaps[..., None] == np.arange(totals.shape[-1])).any(-2)
                add_by_group(totals, by_run[..., :1] * lacks, shelf.group)
        return sum(self.source.table.from_all(totals))

    def _prepared(self, log_rho: Quadratic, groups: int) -> tuple[Kernel, Array]:
        """The kernel, and its tilt for so many groups."""
        blurred, gaps = log_rho.blurred(self.source.blur), self.source.table.has_gaps
        kernel = choose_kernel(
            blurred, self.dtype, self.widest_expansion, gaps, self.source.diagonal
        )
        if self.dtype != "float64":
            kernel = map_arrays(lambda array: array.astype(self.dtype), kernel)
        return kernel, log_rho.tilt(kernel.origin, groups).astype(self.dtype) if groups else None

    @abstractmethod
    def _load(self) -> None:
        """Lay out the source's rows in the current dtype."""

    @abstractmethod
    def _results(self, kernel: Kernel, tilt: Float[Array, "*batch K G D+1"]) -> Iterable[Result]:
        """The kernel's results on disjoint parts of the rows, in a fixed order."""


class EagerRows(Rows):
    """On NumPy, for jobs that end before JAX would have started."""

    widest_expansion = 40  # The blocks keep their pairs from pass to pass.

    def _load(self) -> None:
        self._blocks = [(packed(self.source, piece, self.dtype), piece) for piece in self._pieces()]

    def _results(self, kernel: Kernel, tilt: Array) -> Iterable[Result]:
        return (_result(kernel, tilt, *each) for each in self._blocks)

    def _pieces(self) -> Iterator[Shelf]:
        for shelf in shelves(self.source.table, _BLOCK_ROWS):
            yield from shelf.pieces(_BLOCK_ROWS // shelf.run_length)


class StreamedRows(EagerRows):
    """Many rows on NumPy, where JAX cannot run. Each block is packed when it is needed."""

    def _load(self) -> None:
        self._shelves = list(self._pieces())

    def _results(self, kernel: Kernel, tilt: Array) -> Iterable[Result]:
        for shelf in self._shelves:
            yield _result(kernel, tilt, packed(self.source, shelf, self.dtype), shelf)


def _result(kernel: Kernel, tilt: Array, block: Block, shelf: Shelf) -> Result:
    return Result(*kernel(block, None if tilt is None else tilt[..., shelf.group, :]), shelf)


def _filed(result: Result, by_group: Array) -> Sums:
    """Add the runs' sums to their groups', and return the rest."""
    if by_group is not None:
        add_by_group(by_group, result.by_run, result.shelf.group)
    return result.sums


def add_by_group(totals: Array, terms: Float[Array, "... U A"], group: Int[Array, " U"]) -> None:
    """`group` is in rising order."""
    firsts = np.flatnonzero(np.diff(group, prepend=-1))
    totals[..., group[firsts], :] += np.add.reduceat(terms, firsts, axis=-2, dtype=np.float64)


def _accurate(log_rho: Quadratic, summary: Summary, dtype: str) -> bool:
    """Whether `dtype` had the digits for these rows. Outliers and collinear columns need more."""
    variances = diagonal(summary.scatter) / np.maximum(summary.count, 1)[..., None]
    reach = np.abs(log_rho.centre) + np.sqrt(np.abs(variances))
    return expansion.error(log_rho.root, reach, dtype) < ACCURACY[dtype]


def add_sums(first: Sums, second: Sums) -> Sums:
    """Add in float64, whatever the blocks were computed in."""
    return Sums(*(a.astype(np.float64) + b for a, b in zip(first, second, strict=True)))
