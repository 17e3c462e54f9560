"""The pass over many rows, compiled by JAX for whatever devices it has."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import cycle
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from vgmm_numpyro.arrays import Array
from vgmm_numpyro.data.disk import is_on_disk
from vgmm_numpyro.data.source import Source
from vgmm_numpyro.families.expansion import pair_indices
from vgmm_numpyro.families.linalg import with_ones
from vgmm_numpyro.families.quadratic import Quadratic
from vgmm_numpyro.inference.kernels import Block, Kernel, Sums
from vgmm_numpyro.inference.layout import Shelf, packed, shelves
from vgmm_numpyro.inference.rows import Result, Rows, add_sums
from vgmm_numpyro.inference.sparse import FEWEST_COLUMNS, most_shares_by_row, sparse_moments
from vgmm_numpyro.mixture.summary import Summary
from vgmm_numpyro.threads import cores, in_threads
from vgmm_numpyro.values import map_arrays, stack, take

SMALL_COPY = 2**24  # Bytes that may be held, however little memory the rows take themselves.
_FULL_PASSES = 15  # after a pass that found too many shares for sparse moments
_WINDOW_CELLS = 2**22  # Rows that are not held are sorted into runs this many cells at a time.


class _Chunk(NamedTuple):
    """Blocks of one shape, so that a new N compiles nothing. They lack the row of ones."""

    blocks: Block
    shelf: Shelf
    source: Source
    """What the shelf's row numbers refer to."""


class CompiledRows(Rows):
    """Rows are laid out once if that takes no more memory than they do, or else on every pass."""

    widest_expansion = 192
    _full_passes_due = 0

    def _sweep(self, log_rho: Quadratic) -> tuple[Summary, Array]:
        if log_rho.peak.ndim == 1:
            return super()._sweep(log_rho)
        # Members of a batch take turns, so that its size compiles nothing.
        members = (self._sweep(take(log_rho, index)) for index in range(len(log_rho.peak)))
        summaries, evidences = zip(*members, strict=True)
        return stack(summaries), np.stack(evidences)

    def _load(self) -> None:
        values, self._held = self.source.table.values, []
        if values.size * np.dtype(self.dtype).itemsize <= max(
            SMALL_COPY, 0 if is_on_disk(values) else values.nbytes
        ):
            self._held = list(in_threads(self._chunk, self._pieces(len(values))))

    def _results(self, kernel: Kernel, tilt: Array) -> Iterable[Result]:
        components = len(kernel.peaks)
        slots = _padded_slots(components)
        padded = take(kernel, slots)
        padded.peaks[components:] = -np.inf
        tilt = None if tilt is None else tilt[slots].swapaxes(0, 1)

        source, shares_taken = self.source, []
        most = most_shares_by_row(components, len(source.blur), self.dtype)
        plain = tilt is None and not (source.table.has_gaps or source.diagonal)
        sparse = plain and most > 1 and not self._full_passes_due and jax.default_backend() == "cpu"

        def run(chunk: _Chunk) -> Result:
            shelf, (n_blocks, _, block_rows) = chunk.shelf, chunk.blocks.rows.shape
            tilts = None
            if tilt is not None:
                tilts = np.zeros(
                    (n_blocks, block_rows // shelf.run_length, *tilt.shape[1:]), tilt.dtype
                )
                tilts.reshape(-1, *tilt.shape[1:])[: len(shelf.rows)] = tilt[shelf.group]
            with _precise():
                sums, by_run = _sum_blocks(padded, chunk.blocks, tilts, shelf.n_rows, not sparse)
            moments, entropy, evidence = map(np.asarray, sums)
            if by_run is not None:
                by_run = np.asarray(by_run).reshape(-1, *by_run.shape[2:])
                by_run = by_run[: len(shelf.rows), :components].swapaxes(0, 1)
            if sparse:
                matrices, taken = sparse_moments(chunk.source, shelf.rows, by_run, kernel.origin)
                moments = kernel.packed(matrices)
                shares_taken.append(taken)
            return Result(Sums(moments[:components], entropy[:components], evidence), by_run, shelf)

        if self._held:
            yield from in_threads(run, self._held)
        else:
            window = max(_WINDOW_CELLS // len(source.blur), 1)
            yield from in_threads(lambda piece: run(self._chunk(piece)), self._pieces(window))
        crowded = sum(shares_taken) > most * len(source.table.values)
        self._full_passes_due = _FULL_PASSES if crowded else max(self._full_passes_due - 1, 0)

    def _pieces(self, window: int) -> Iterator[tuple[Source, Shelf, Any]]:
        """What each chunk holds, and where. XLA runs a loop on one core, so each core gets some."""
        table, devices = self.source.table, jax.local_devices()
        n_blocks, block_rows = _chunk_shape(self.source)
        lanes = max(len(devices), cores() if jax.default_backend() == "cpu" else 1)
        device = cycle(devices)
        for start in range(0, len(table.values), window):
            source = self.source.of(table.picked(slice(start, start + window)))
            for shelf in shelves(source.table, block_rows):
                used = min(lanes, -(-shelf.n_rows // (4 * block_rows)))
                chunks = used * -(-shelf.n_rows // (used * n_blocks * block_rows))
                for piece in shelf.pieces(-(-len(shelf.rows) // chunks)):
                    yield source, piece, next(device)

    def _chunk(self, piece: tuple[Source, Shelf, Any]) -> _Chunk:
        source, shelf, device = piece
        n_blocks, block_rows = _chunk_shape(source)
        whole = packed(source, shelf, self.dtype, n_blocks * block_rows)
        plain = source.table.weights is None and isinstance(shelf.rows, range)
        blocks = map_arrays(
            lambda array: array.reshape(n_blocks, -1, *array.shape[1:]),
            replace(whole, rows=None, weight=None if plain else whole.weight),
        )
        rows = whole.rows[1:].reshape(-1, n_blocks, block_rows).swapaxes(0, 1)
        with _precise():
            blocks = jax.device_put(replace(blocks, rows=rows), device)
        return _Chunk(blocks, shelf, source)


# XLA holds CPUs to 256-bit vectors unless told otherwise. Those that lack wider ones ignore this.
@jax.jit(static_argnames="moments", compiler_options={"xla_cpu_prefer_vector_width": 512})
def _sum_blocks(
    kernel: Kernel, blocks: Block, tilts: Array, n_rows: int, moments: bool
) -> tuple[Sums, Array]:
    """The kernel's sums, and its other result for each block, with the runs' axis first."""
    block_rows = blocks.rows.shape[-1]

    def of_block(index: Array) -> tuple[Sums, Array]:
        block = take(blocks, index)
        real = (index * block_rows + jnp.arange(block_rows) < n_rows).astype(block.rows.dtype)
        block = replace(
            block,
            rows=with_ones(block.rows),
            weight=real if block.weight is None else block.weight,
        )
        sums, found = kernel(block, None if tilts is None else tilts[index].swapaxes(0, 1), moments)
        return sums, None if found is None else found.swapaxes(0, 1)

    def step(index: Array, carried: tuple[Sums, Array]) -> tuple[Sums, Array]:
        (total, others), (sums, found) = carried, of_block(index)
        return add_sums(total, sums), None if found is None else others.at[index].set(found)

    sums, found = jax.eval_shape(of_block, 0)
    zero = Sums(*(jnp.zeros(part.shape, jnp.float64) for part in sums))
    others = None if found is None else jnp.zeros((len(blocks.rows), *found.shape), found.dtype)
    return jax.lax.fori_loop(0, -(-n_rows // block_rows), step, (zero, others))


@contextmanager
def _precise() -> Iterator[None]:
    """Allow float64, and stop GPUs from rounding float32 products. Both hold for one thread."""
    with jax.enable_x64(True), jax.default_matmul_precision("highest"):
        yield


def _chunk_shape(source: Source) -> tuple[int, int]:
    """The blocks in a chunk and the rows in a block. A CPU's block must fit in its cache."""
    columns = len(source.blur)
    if jax.default_backend() == "cpu":
        pairs = len(pair_indices(columns + 1, source.diagonal)[0])
        block_rows = 1024 if pairs <= 6 else 512 if pairs <= 28 else 256 if pairs <= 160 else 64
        cells = (
            2**19 if columns < FEWEST_COLUMNS else 2**21
        )  # Sparse moments cost more by the chunk.
        return max(cells // (block_rows * (columns + 1)), 32), block_rows
    return 4, min(max(2**28 >> 2 * columns.bit_length(), 2**10), 2**18)


def _padded_slots(components: int) -> np.ndarray:
    """Round K up to 2, 4, 6, ... 16, 20, 24, 28, 32, 40, ..., by repeating the last component."""
    extra = -components % max(2, 1 << max(components.bit_length() - 3, 0))
    return np.minimum(np.arange(components + extra), components - 1)
