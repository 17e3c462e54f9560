"""Pieces for your own NumPyro models. `vg.model` and `vg.guide` are made of them."""

from vgmm_numpyro.ppl.guide_blocks import guide_assignments, guide_components, guide_weights
from vgmm_numpyro.ppl.model_blocks import (
    Components,
    components,
    likelihood,
    marginal_likelihood,
    weights,
)

__all__ = [
    "Components",
    "components",
    "guide_assignments",
    "guide_components",
    "guide_weights",
    "likelihood",
    "marginal_likelihood",
    "weights",
]
