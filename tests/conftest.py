import gc
import os
from importlib.metadata import version

import numpy as np
import pytest

from vgmm_numpyro.inference.estep import backend

# Most of the suite's time goes on compiling small programs, so XLA is told to be quick about it.
XLA_FLAGS = ["--xla_backend_optimization_level=0", "--xla_cpu_parallel_codegen_split_count=1"]
if version("jax").startswith("0.10."):  # Later versions refuse this flag.
    XLA_FLAGS.append("--xla_cpu_use_fusion_emitters=false")
os.environ.setdefault("XLA_FLAGS", " ".join(XLA_FLAGS))
os.environ.setdefault("JAX_TRACEBACK_IN_LOCATIONS_LIMIT", "0")
gc.set_threshold(100_000)  # Tracing makes many objects, and each collection visits them all.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # The workers have a core each.


@pytest.fixture(params=["numpy", "jax"])
def either_backend(request, monkeypatch):
    monkeypatch.setattr(backend, "EAGER_ROWS", 0 if request.param == "jax" else np.inf)
    monkeypatch.setattr(backend, "EAGER_WORK", np.inf)
