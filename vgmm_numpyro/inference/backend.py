"""The choice between NumPy and the compiled pass."""

from collections.abc import Iterator
from contextlib import contextmanager

from vgmm_numpyro import forks
from vgmm_numpyro.data.source import Source
from vgmm_numpyro.data.table import Table
from vgmm_numpyro.inference.rows import EagerRows, Rows, StreamedRows
from vgmm_numpyro.threads import one_blas_thread

# Below both, importing JAX and compiling take longer than they save.
EAGER_ROWS = 10_000
EAGER_WORK = 2e8  # N * K * D * D


def is_small(table: Table, components: int) -> bool:
    work = table.n_rows * components * table.values.shape[1] ** 2
    return table.n_rows <= EAGER_ROWS and work <= EAGER_WORK


@contextmanager
def hold_rows(source: Source, components: int, dtype: str) -> Iterator[Rows]:
    if is_small(source.table, components):
        yield EagerRows(source, dtype)
        return
    if forks.jax_is_inherited():
        with one_blas_thread():
            yield StreamedRows(source, dtype)
        return
    from vgmm_numpyro.inference.compiled import CompiledRows

    with one_blas_thread():
        yield CompiledRows(source, dtype)
