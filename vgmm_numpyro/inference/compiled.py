"""The pass over many rows, compiled by JAX for whatever device it has."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from threadpoolctl import threadpool_limits

from vgmm_numpyro.arrays import Array
from vgmm_numpyro.data.source import Source
from vgmm_numpyro.families.quadratic import Quadratic
from vgmm_numpyro.inference.kernels import Block, Kernel, Sums
from vgmm_numpyro.inference.layout import Shelf, packed, shelves
from vgmm_numpyro.inference.rows import Result, Rows, add_sums
from vgmm_numpyro.mixture.summary import Summary
from vgmm_numpyro.values import map_arrays, register_pytrees, stack, take

register_pytrees()


@contextmanager
def compiled_rows(source: Source, dtype: str) -> Iterator[Rows]:
    # XLA does not spread a loop of small blocks over the cores, so a thread runs each chunk.
    # BLAS's idle threads would spin on those same cores after every update.
    with ThreadPoolExecutor(_threads()) as pool, threadpool_limits(1, user_api="blas"):
        yield CompiledRows(source, dtype, pool)


class CompiledRows(Rows):
    """Rows in chunks of one shape, so that a new N compiles nothing."""

    widest_expansion = 192

    def __init__(self, source: Source, dtype: str, pool: Executor) -> None:
        self._pool = pool
        super().__init__(source, dtype)

    def sweep(self, log_rho: Quadratic) -> tuple[Summary, Array]:
        if log_rho.peak.ndim == 1:
            return super().sweep(log_rho)
        # Members of a batch take turns, so that its size compiles nothing.
        members = (self.sweep(take(log_rho, index)) for index in range(len(log_rho.peak)))
        summaries, evidences = zip(*members, strict=True)
        return stack(summaries), np.stack(evidences)

    def _load(self) -> None:
        n_blocks, block_rows = _chunk_shape(self.source.table.values.shape[1])

        def stored(piece: Shelf) -> _Chunk:
            whole = packed(self.source, piece, self.dtype, n_blocks * block_rows)
            blocks = map_arrays(
                lambda array: array.reshape(n_blocks, -1, *array.shape[1:]),
                replace(whole, rows=None),
            )
            rows = whole.rows.reshape(-1, n_blocks, block_rows).swapaxes(0, 1)
            with _precise():
                blocks = jax.device_put(replace(blocks, rows=rows))
            runs = (n_blocks, block_rows // piece.run_length)
            return _Chunk(blocks, -(-piece.n_rows // block_rows), piece.group, runs)

        pieces: list[Shelf] = []
        for shelf in shelves(self.source.table, block_rows):
            threads = min(_threads(), -(-shelf.n_rows // (4 * block_rows)))
            chunks = threads * -(-shelf.n_rows // (threads * n_blocks * block_rows))
            pieces += shelf.pieces(-(-len(shelf.rows) // chunks))
        self._chunks = list(self._pool.map(stored, pieces))

    def _results(self, kernel: Kernel, tilt: Array) -> Iterable[Result]:
        components = len(kernel.peaks)
        slots = _padded_slots(components)
        kernel = take(kernel, slots)
        kernel.peaks[components:] = -np.inf
        with _precise():
            kernel = jax.device_put(kernel)
        tilt = None if tilt is None else tilt[slots].swapaxes(0, 1)

        def run(chunk: _Chunk) -> Result:
            tilts = None
            if tilt is not None:
                tilts = np.zeros((*chunk.runs, *tilt.shape[1:]), tilt.dtype)
                tilts.reshape(-1, *tilt.shape[1:])[: len(chunk.group)] = tilt[chunk.group]
            with _precise():
                sums, by_run = jax.device_get(_sum_blocks(kernel, chunk.blocks, tilts, chunk.used))
            if by_run is not None:
                by_run = by_run.reshape(-1, *tilt.shape[1:])[: len(chunk.group), :components]
                by_run = by_run.swapaxes(0, 1)
            kept = Sums(sums.moments[:components], sums.entropy[:components], sums.evidence)
            return Result(kept, by_run, chunk.group)

        return self._pool.map(run, self._chunks)


class _Chunk(NamedTuple):
    blocks: Block
    used: int
    group: Array
    runs: tuple[int, int]
    """The number of blocks, and of runs in each."""


@jax.jit
def _sum_blocks(kernel: Kernel, blocks: Block, tilts: Array, used: int) -> tuple[Sums, Array]:
    """Each block's tilts are replaced by its sums by run, which have their shape."""

    def step(index: Array, carried: tuple[Sums | None, Array]) -> tuple[Sums, Array]:
        total, by_run = carried
        tilt = None if tilts is None else tilts[index].swapaxes(0, 1)
        sums, found = kernel(take(blocks, index), tilt)
        by_run = None if tilts is None else by_run.at[index].set(found.swapaxes(0, 1))
        return sums if total is None else add_sums(total, sums), by_run

    shapes, _ = jax.eval_shape(lambda: step(0, (None, tilts)))
    zero = Sums(*(jnp.zeros(part.shape, jnp.float64) for part in shapes))
    return jax.lax.fori_loop(0, used, step, (zero, tilts))


@contextmanager
def _precise() -> Iterator[None]:
    """Allow float64, and stop GPUs from rounding float32 products. Both hold for one thread."""
    with jax.enable_x64(True), jax.default_matmul_precision("highest"):
        yield


def _threads() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, 16) if jax.default_backend() == "cpu" else 1


def _chunk_shape(columns: int) -> tuple[int, int]:
    """The blocks in a chunk and the rows in a block. A CPU's block must fit in its cache."""
    if jax.default_backend() == "cpu":
        block_rows = 512 if columns <= 8 else 256 if columns <= 16 else 64
        return max(2**19 // (block_rows * (columns + 1)), 32), block_rows
    return 4, min(max(2**28 >> 2 * columns.bit_length(), 2**10), 2**18)


def _padded_slots(components: int) -> np.ndarray:
    """Round K up to 2, 4, 6, ... 16, 20, 24, 28, 32, 40, ..., by repeating the last component."""
    extra = -components % max(2, 1 << max(components.bit_length() - 3, 0))
    return np.minimum(np.arange(components + extra), components - 1)
