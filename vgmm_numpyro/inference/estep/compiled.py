"""The E-step on many rows, compiled by JAX for whatever devices it has."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import cycle
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from vgmm_numpyro.data.table import Table
from vgmm_numpyro.inference.estep.base import BlockEStep, Result
from vgmm_numpyro.inference.estep.block_sums import Sums, Terms, block_sums
from vgmm_numpyro.inference.estep.layout import Runs, may_be_held, packed, sorted_runs
from vgmm_numpyro.parts.block import Block
from vgmm_numpyro.parts.model import LogJoint
from vgmm_numpyro.parts.summary import Summary
from vgmm_numpyro.support.arrays import Array
from vgmm_numpyro.support.linalg import with_ones
from vgmm_numpyro.support.threads import cores, in_threads
from vgmm_numpyro.support.values import map_arrays, stack, take

_FULL_PASSES = 15  # after a pass that found too many shares for sparse sums
_WINDOW_CELLS = 2**22  # Rows that are not held are sorted into runs this many cells at a time.


class _Chunk(NamedTuple):
    """Blocks of one shape, so that a new N compiles nothing. They lack the row of ones."""

    blocks: Block
    runs: Runs
    table: Table
    """What the runs' row numbers refer to."""


class CompiledEStep(BlockEStep):
    """Rows are laid out once if that takes no more memory than they do, or else on every pass."""

    compiled = True

    def __init__(self, table: Table, dtype: str, features: int) -> None:
        self._shape, self._full_passes_due = _chunk_shape(table.width, features), 0
        super().__init__(table, dtype)

    def _of_own_rows(self, joint: LogJoint) -> tuple[Summary, Array]:
        if joint.log_weights.ndim == 2:
            return super()._of_own_rows(joint)
        # Members of a batch take turns, so that its size compiles nothing.
        members = (self._of_own_rows(take(joint, index)) for index in range(len(joint.log_weights)))
        summaries, evidences = zip(*members, strict=True)
        return stack(summaries), np.stack(evidences)

    def _load(self) -> None:
        self._held: list[_Chunk] = []
        if may_be_held(self.table, self.dtype):
            self._held = list(in_threads(self._chunk, self._pieces(len(self.table.values))))

    def _results(self, terms: Terms, by_group: Array) -> Iterable[Result]:
        size, table, shares_taken = len(terms.log_weights), self.table, []
        padded = take(terms, places := _padded_places(size))
        padded.log_weights[size:] = -np.inf
        by_group = None if by_group is None else by_group[places].swapaxes(0, 1)
        most = size * terms.kernel.most_sparse_shares(table, self.dtype)
        plain = by_group is None and not table.has_gaps and jax.default_backend() == "cpu"
        sparse = plain and most > 1 and not self._full_passes_due

        def run(chunk: _Chunk) -> Result:
            runs, (n_blocks, _, block_rows), by_run = chunk.runs, chunk.blocks.rows.shape, None
            if by_group is not None:
                shape = by_group.shape[1:]
                by_run = np.zeros((n_blocks, block_rows // runs.length, *shape), by_group.dtype)
                by_run.reshape(-1, *shape)[: len(runs.rows)] = by_group[runs.group]
            with _precise():
                sums, rest = _sum_blocks(padded, chunk.blocks, by_run, runs.n_rows, sparse)
            sums = map_arrays(lambda a: np.asarray(a)[:size] if a.ndim else np.asarray(a), sums)
            if rest is not None:
                rest = np.asarray(rest).reshape(-1, *rest.shape[2:])
                rest = rest[: len(runs.rows), :size].swapaxes(0, 1)
            if sparse:
                sums |= terms.kernel.sparse_sums(chunk.table.picked(runs.index), rest)
                shares_taken.append(sums["taken"])
            return Result(sums, rest, runs)

        if self._held:
            yield from in_threads(run, self._held)
        else:
            window = max(_WINDOW_CELLS // table.width, 1)
            yield from in_threads(lambda piece: run(self._chunk(piece)), self._pieces(window))
        crowded = sum(shares_taken) > most * len(table.values)
        self._full_passes_due = _FULL_PASSES if crowded else max(self._full_passes_due - 1, 0)

    def _pieces(self, window: int) -> Iterator[tuple[Table, Runs, Any]]:
        """What each chunk holds, and where. XLA runs a loop on one core, so each core gets some."""
        (n_blocks, block_rows), devices = self._shape, jax.local_devices()
        lanes = max(len(devices), cores() if jax.default_backend() == "cpu" else 1)
        device = cycle(devices)
        for start in range(0, len(self.table.values), window):
            table = self.table.picked(slice(start, start + window))
            for runs in sorted_runs(table, block_rows):
                used = min(lanes, -(-runs.n_rows // (4 * block_rows)))
                chunks = used * -(-runs.n_rows // (used * n_blocks * block_rows))
                for piece in runs.pieces(-(-len(runs.rows) // chunks)):
                    yield table, piece, next(device)

    def _chunk(self, piece: tuple[Table, Runs, Any]) -> _Chunk:
        (table, runs, device), (n_blocks, block_rows) = piece, self._shape
        whole = packed(table, runs, self.dtype, n_blocks * block_rows)
        plain = table.weights is None and isinstance(runs.rows, range)
        blocks = map_arrays(
            lambda array: array.reshape(n_blocks, -1, *array.shape[1:]),
            replace(whole, rows=None, extras=None, weight=None if plain else whole.weight),
        )
        rows_last = map_arrays(
            lambda array: np.moveaxis(
                array.reshape(*array.shape[:-1], n_blocks, block_rows), -2, 0
            ),
            {"rows": whole.rows[1:], "extras": whole.extras},
        )
        with _precise():
            return _Chunk(jax.device_put(replace(blocks, **rows_last), device), runs, table)


# XLA holds CPUs to 256-bit vectors unless told otherwise. Those that lack wider ones ignore this.
@jax.jit(static_argnames="sparse", compiler_options={"xla_cpu_prefer_vector_width": 512})
def _sum_blocks(terms: Terms, blocks: Block, by_run: Array, n_rows: int, sparse: bool) -> Any:
    """The total of `block_sums`, and its other result for each block, with the runs' axis first."""
    block_rows = blocks.rows.shape[-1]

    def of_block(index: Array) -> tuple[Sums, Array]:
        block = take(blocks, index)
        real = (index * block_rows + jnp.arange(block_rows) < n_rows).astype(block.rows.dtype)
        weight = real if block.weight is None else block.weight
        block = replace(block, rows=with_ones(block.rows), weight=weight)
        own = None if by_run is None else by_run[index].swapaxes(0, 1)
        sums, rest = block_sums(terms, block, own, sparse)
        return sums, None if rest is None else rest.swapaxes(0, 1)

    def step(index: Array, carried: tuple[Sums, Array]) -> tuple[Sums, Array]:
        (total, others), (sums, rest) = carried, of_block(index)
        others = None if rest is None else others.at[index].set(rest)
        return jax.tree.map(jnp.add, total, sums), others

    sums, rest = jax.eval_shape(of_block, 0)
    zero = jax.tree.map(lambda part: jnp.zeros(part.shape, jnp.float64), sums)
    others = None if rest is None else jnp.zeros((len(blocks.rows), *rest.shape), rest.dtype)
    return jax.lax.fori_loop(0, -(-n_rows // block_rows), step, (zero, others))


@contextmanager
def _precise() -> Iterator[None]:
    """Allow float64, and stop GPUs from rounding float32 products. Both hold for one thread."""
    with jax.enable_x64(True), jax.default_matmul_precision("highest"):
        yield


def _chunk_shape(columns: int, features: int) -> tuple[int, int]:
    """The blocks in a chunk and the rows in a block. A CPU's block must fit in its cache."""
    if jax.default_backend() != "cpu":
        return 4, min(max(2**28 >> 2 * columns.bit_length(), 2**10), 2**18)
    block_rows = 512 if features <= 6 else 256 if features <= 28 else 128 if features <= 160 else 64
    cells = 2**19 if columns < 28 else 2**21  # Wide rows' sparse sums cost more by the chunk.
    each = block_rows * (columns + 1)
    return max(cells // each, min(2**23 // each, 32), 1), block_rows


def _padded_places(size: int) -> np.ndarray:
    """Round K up to 2, 4, 6, ... 16, 20, 24, 28, 32, 40, ..., by repeating the last component."""
    extra = -size % max(2, 1 << max(size.bit_length() - 3, 0))
    return np.minimum(np.arange(size + extra), size - 1)
