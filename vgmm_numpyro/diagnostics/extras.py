"""The libraries that a plain install leaves out."""

import importlib
from typing import Any


def optional(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f'this needs {error.name}; run pip install ".[arviz]" in the vgmm_numpyro clone'
        ) from error
