"""The choice between NumPy and the compiled pass."""

from contextlib import AbstractContextManager, nullcontext

from vgmm_numpyro.data.source import Source
from vgmm_numpyro.inference.rows import EagerRows, Rows

# Below both, importing JAX and compiling take longer than they save.
EAGER_ROWS = 10_000
EAGER_WORK = 2e8  # N * K * D * D


def hold_rows(source: Source, components: int, dtype: str) -> AbstractContextManager[Rows]:
    n_rows, columns = source.table.values.shape
    if n_rows <= EAGER_ROWS and n_rows * components * columns**2 <= EAGER_WORK:
        return nullcontext(EagerRows(source, dtype))
    from vgmm_numpyro.inference.compiled import compiled_rows

    return compiled_rows(source, dtype)
