"""The E-step on NumPy, and the choice between that and the compiled one."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np

from vgmm_numpyro.data.table import Table
from vgmm_numpyro.inference.estep.base import BlockEStep, Result
from vgmm_numpyro.inference.estep.block_sums import Terms, block_sums
from vgmm_numpyro.inference.estep.layout import Runs, may_be_held, packed, sorted_runs
from vgmm_numpyro.parts.block import Block
from vgmm_numpyro.parts.interfaces import Components
from vgmm_numpyro.support.arrays import Array
from vgmm_numpyro.support.forks import jax_is_inherited
from vgmm_numpyro.support.threads import in_threads, one_blas_thread

# Below both, importing JAX and compiling take longer than they save.
EAGER_ROWS = 10_000
EAGER_WORK = 1e8  # N * K * the features of a row
_BLOCK_CELLS, _FEWEST_ROWS, _BLOCK_ROWS = 2**20, 64, 1024
_WORTH_THREADS = 3e5  # N * K * D


def is_small(table: Table, components: Components, size: int) -> bool:
    work = table.n_rows * size * components.features(table.n_columns)
    return table.n_rows <= EAGER_ROWS and work <= EAGER_WORK


@contextmanager
def e_step_for(table: Table, components: Components, size: int, dtype: str) -> Iterator[BlockEStep]:
    """The quickest for about `size` components of this kind."""
    with one_blas_thread():
        if (
            is_small(table, components, size)
            or jax_is_inherited()
            or not components.compiles(table)
        ):
            yield EagerEStep(table, dtype)
        else:
            from vgmm_numpyro.inference.estep.compiled import CompiledEStep

            yield CompiledEStep(table, dtype, components.features(table.n_columns))


class EagerEStep(BlockEStep):
    """On NumPy. It keeps the blocks of a few rows, and packs others when they are needed."""

    compiled = False

    def _load(self) -> None:
        table = self.table
        rows = int(np.clip(_BLOCK_CELLS >> table.width.bit_length(), _FEWEST_ROWS, _BLOCK_ROWS))
        rows = 1 << rows.bit_length() - 1
        keep = table.n_rows <= EAGER_ROWS and may_be_held(table, self.dtype)
        self._blocks = [
            (piece, packed(table, piece, self.dtype) if keep else None)
            for runs in sorted_runs(table, rows)
            for piece in runs.pieces(rows // runs.length)
        ]

    def _results(self, terms: Terms, by_group: Array) -> Iterable[Result]:
        def run(piece: tuple[Runs, Block | None]) -> Result:
            runs, block = piece
            by_run = None if by_group is None else by_group[..., runs.group, :]
            block = block or packed(self.table, runs, self.dtype)
            return Result(*block_sums(terms, block, by_run), runs)

        heavy = terms.log_weights.size * self.table.values.size > _WORTH_THREADS
        return (in_threads if heavy else map)(run, self._blocks)
