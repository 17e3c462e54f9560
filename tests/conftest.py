import numpy as np
import pytest

from vgmm_numpyro.inference import backend


@pytest.fixture(params=["numpy", "jax"])
def either_backend(request, monkeypatch):
    monkeypatch.setattr(backend, "EAGER_ROWS", 0 if request.param == "jax" else np.inf)
    monkeypatch.setattr(backend, "EAGER_WORK", np.inf)
