"""Pieces for your own NumPyro models. They are the statements of `vg.model` and `vg.guide`."""

from vgmm_numpyro.ppl.blocks import (
    components,
    guide_assignments,
    guide_components,
    guide_weights,
    hyperprior,
    likelihood,
    marginal_likelihood,
    weights,
)
from vgmm_numpyro.ppl.inputs import Components

__all__ = [
    "Components",
    "components",
    "guide_assignments",
    "guide_components",
    "guide_weights",
    "hyperprior",
    "likelihood",
    "marginal_likelihood",
    "weights",
]
