"""Variational Bayesian Gaussian mixtures, proved against NumPyro."""

import importlib
from typing import TYPE_CHECKING, Any

from vgmm_numpyro.api.averaging import Average, average
from vgmm_numpyro.api.fit import Fit, load
from vgmm_numpyro.api.fitting import fit
from vgmm_numpyro.api.gaussian import Gaussian
from vgmm_numpyro.api.prediction import Mixture
from vgmm_numpyro.errors import ConvergenceWarning, InputError
from vgmm_numpyro.parts.family import Family
from vgmm_numpyro.parts.prior import Prior
from vgmm_numpyro.support.arrays import namespace, special

if TYPE_CHECKING:
    from vgmm_numpyro import blocks, plots
    from vgmm_numpyro.diagnostics.compare import compare
    from vgmm_numpyro.diagnostics.comparison import Comparison
    from vgmm_numpyro.diagnostics.cross_check import CrossCheck, cross_check
    from vgmm_numpyro.diagnostics.datasets import sites_to_arviz
    from vgmm_numpyro.diagnostics.infer import infer
    from vgmm_numpyro.diagnostics.inferred import Inferred
    from vgmm_numpyro.diagnostics.sampling import nuts
    from vgmm_numpyro.diagnostics.variational import to_arviz
    from vgmm_numpyro.frontends.report.page import write_report
    from vgmm_numpyro.ppl.guide import guide
    from vgmm_numpyro.ppl.marginal import marginal_model
    from vgmm_numpyro.ppl.model import model
    from vgmm_numpyro.ppl.params import guide_params, guide_posterior

# These import JAX, NumPyro or Matplotlib, which takes longer than most fits.
_LAZY = {
    "write_report": "frontends.report.page",
    "sites_to_arviz": "diagnostics.datasets",
    "infer": "diagnostics.infer",
    "Inferred": "diagnostics.inferred",
    "Comparison": "diagnostics.comparison",
    "compare": "diagnostics.compare",
    "nuts": "diagnostics.sampling",
    "to_arviz": "diagnostics.variational",
    "CrossCheck": "diagnostics.cross_check",
    "cross_check": "diagnostics.cross_check",
    "guide": "ppl.guide",
    "guide_params": "ppl.params",
    "guide_posterior": "ppl.params",
    "marginal_model": "ppl.marginal",
    "model": "ppl.model",
}

__all__ = [
    "Average",
    "Comparison",
    "ConvergenceWarning",
    "CrossCheck",
    "Family",
    "Fit",
    "Gaussian",
    "Inferred",
    "InputError",
    "Mixture",
    "Prior",
    "average",
    "blocks",
    "compare",
    "cross_check",
    "fit",
    "guide",
    "guide_params",
    "guide_posterior",
    "infer",
    "load",
    "marginal_model",
    "model",
    "namespace",
    "nuts",
    "plots",
    "sites_to_arviz",
    "special",
    "to_arviz",
    "write_report",
]


def __getattr__(name: str) -> Any:
    if name in ("blocks", "plots"):
        return importlib.import_module(f"{__name__}.{name}")
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_LAZY[name]}"), name)


def __dir__() -> list[str]:
    return __all__
