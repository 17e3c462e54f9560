"""The prior as users write it."""

from __future__ import annotations

import dataclasses

from vgmm_numpyro.arrays import Array
from vgmm_numpyro.families.dirichlet import Dirichlet
from vgmm_numpyro.families.gauss_wishart import GaussWishart
from vgmm_numpyro.mixture.belief import Belief
from vgmm_numpyro.values import value


@value
class Prior:
    """The prior of PRML 10.2, in the data's units. A field left out is set from the data.

    Attributes:
        concentration: alpha_0 of the weights' Dirichlet: a number, or one for each component.
        mean: m_0, where the components' means are expected: a number, or one for each column.
        mean_precision: beta_0, the number of rows that `mean` is worth.
        dof: nu_0, the degrees of freedom of the Wishart on each precision.
        scale: W_0, the Wishart's (D, D) scale, or its diagonal. E[precision] = dof * scale.
    """

    concentration: Array = None
    mean: Array = None
    mean_precision: Array = None
    dof: Array = None
    scale: Array = None

    def given(self) -> dict[str, Array]:
        """The fields that were not left out."""
        fields = ((field.name, getattr(self, field.name)) for field in dataclasses.fields(self))
        return {name: field for name, field in fields if field is not None}

    def belief(self) -> Belief:
        """The families of a complete prior, whose fields are arrays of their full shapes."""
        fields = self.given()
        weights = Dirichlet(fields.pop("concentration"))
        return Belief(weights, GaussWishart(**{name: f[None] for name, f in fields.items()}))

    @staticmethod
    def of(belief: Belief) -> Prior:
        components = belief.components
        return Prior(
            concentration=belief.weights.concentration,
            mean=components.mean[0],
            mean_precision=components.mean_precision[0],
            dof=components.dof[0],
            scale=components.scale[0],
        )
