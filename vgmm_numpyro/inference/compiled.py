"""The pass over many rows, compiled by JAX for whatever device it has."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial, reduce

import jax
import jax.numpy as jnp
import numpy as np
from threadpoolctl import threadpool_limits

from vgmm_numpyro.data.source import Source
from vgmm_numpyro.inference.kernels import Block, Centred, Expanded, Kernel, Sums
from vgmm_numpyro.inference.rows import Rows, add_sums
from vgmm_numpyro.values import map_arrays, register_pytrees, take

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

    def _load(self) -> None:
        n_rows, columns = self.source.table.values.shape
        n_blocks, block_rows = _chunk_shape(columns)
        threads = min(_threads(), -(-n_rows // (4 * block_rows)))
        chunks_each = -(-n_rows // (threads * n_blocks * block_rows))

        def stored(start: int, stop: int) -> tuple[Block, int]:
            rows = self.source.part(slice(start, stop))
            with _precise():
                chunk = jax.device_put(_chunk(*rows, n_blocks, block_rows, self.dtype))
            return chunk, -(int(start - stop) // block_rows)

        edges = np.arange(threads * chunks_each + 1) * n_rows // (threads * chunks_each)
        self._chunks = list(self._pool.map(stored, edges[:-1], edges[1:]))

    def _sums(self, kernel: Kernel) -> Iterable[Sums]:
        if _peaks(kernel).ndim > 1:  # Members of a batch take turns, so its size compiles nothing.
            members = (self._sums(take(kernel, i)) for i in range(len(_peaks(kernel))))
            each = [reduce(add_sums, parts) for parts in members]
            return [Sums(*map(np.stack, zip(*each, strict=True)))]
        padded, components = _padded(kernel)
        with _precise():
            padded = jax.device_put(padded)

        def run(stored: tuple[Block, int]) -> Sums:
            with _precise():
                moments, entropy, evidence = jax.device_get(_sum_blocks(padded, *stored))
            return Sums(moments[:components], entropy[:components], evidence)

        return self._pool.map(run, self._chunks)


@jax.jit
def _sum_blocks(kernel: Kernel, chunk: Block, used: int) -> Sums:
    shapes = jax.eval_shape(lambda: kernel(take(chunk, 0)))
    zero = Sums(*(jnp.zeros(part.shape, jnp.float64) for part in shapes))
    total: Sums = jax.lax.fori_loop(
        0, used, lambda index, sums: add_sums(sums, kernel(take(chunk, index))), zero
    )
    return total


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


def _chunk(z: np.ndarray, copies: np.ndarray, n_blocks: int, block_rows: int, dtype: str) -> Block:
    columns, n_rows = z.shape
    rows = np.zeros((columns + 1, n_blocks * block_rows), dtype)
    rows[0], rows[1:, :n_rows] = 1, z
    weight = np.zeros(n_blocks * block_rows, dtype)
    weight[:n_rows] = copies
    blocks = rows.reshape(columns + 1, n_blocks, block_rows).swapaxes(0, 1)
    return Block(blocks, weight.reshape(n_blocks, block_rows))


def _padded(kernel: Kernel) -> tuple[Kernel, int]:
    """Round K up to 2, 4, 6, ... 16, 20, 24, 28, 32, 40, ..., with slots that win no row."""
    components = len(_peaks(kernel))
    extra = -components % max(2, 1 << max(components.bit_length() - 3, 0))
    kernel = map_arrays(partial(_with_zeros, extra), kernel)
    _peaks(kernel)[components:] = -np.inf
    return kernel, components


def _with_zeros(extra: int, array: np.ndarray) -> np.ndarray:
    return np.concatenate([array, np.zeros((extra, *array.shape[1:]), array.dtype)])


def _peaks(kernel: Kernel) -> np.ndarray:
    """A view of the constant term of each component's logit."""
    match kernel:
        case Expanded(coefficients):
            return np.asarray(coefficients[..., 0])
        case Centred(log_rho):
            return np.asarray(log_rho.peak)
