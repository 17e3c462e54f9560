"""The libraries that a plain install leaves out."""

import importlib
from typing import Any

_EXTRAS = {"sklearn": ("scikit-learn", "sklearn")}


def optional(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        top = module.partition(".")[0]
        package, extra = _EXTRAS.get(top, (top, "arviz"))
        raise ModuleNotFoundError(
            f'this needs {package}; run pip install {package}, or pip install ".[{extra}]" '
            "in the vgmm_numpyro clone",
            name=error.name,
        ) from error
