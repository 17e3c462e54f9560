import gc
import os
import tempfile

import numpy as np
import pytest

from vgmm_numpyro.inference.estep import backend

# Most of the suite's time goes on compiling small programs, so JAX is told to be quick about it.
# Workers and examples inherit these settings, and share what they compile.
COMPILED = tempfile.TemporaryDirectory()
for name, setting in {
    "XLA_FLAGS": "--xla_cpu_parallel_codegen_split_count=1",
    "JAX_DISABLE_MOST_OPTIMIZATIONS": "1",
    "JAX_TRACEBACK_IN_LOCATIONS_LIMIT": "0",
    "JAX_COMPILATION_CACHE_DIR": COMPILED.name,
    "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    "OPENBLAS_NUM_THREADS": "1",  # The workers have a core each.
}.items():
    os.environ.setdefault(name, setting)
gc.set_threshold(100_000)  # Tracing makes many objects, and each collection visits them all.


@pytest.fixture
def optimised(monkeypatch):
    """For tests that spend longer running programs than compiling them."""
    import jax

    monkeypatch.setenv("JAX_DISABLE_MOST_OPTIMIZATIONS", "0")
    jax.config.update("jax_disable_most_optimizations", False)
    yield
    jax.config.update("jax_disable_most_optimizations", True)


@pytest.fixture(params=["numpy", "jax"])
def either_backend(request, monkeypatch):
    monkeypatch.setattr(backend, "EAGER_ROWS", 0 if request.param == "jax" else np.inf)
    monkeypatch.setattr(backend, "EAGER_WORK", np.inf)
