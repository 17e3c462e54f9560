"""The prior as users write it."""

from __future__ import annotations

from dataclasses import field

from vgmm_numpyro.arrays import Array, namespace
from vgmm_numpyro.families.covariance import COVARIANCES
from vgmm_numpyro.families.dirichlet import Dirichlet
from vgmm_numpyro.families.gauss_wishart import GaussWishart
from vgmm_numpyro.families.stick_breaking import StickBreaking
from vgmm_numpyro.mixture.belief import Belief, Weights
from vgmm_numpyro.values import STATIC, value

PROCESSES = ("dirichlet", "stick_breaking")
COMPONENT_FIELDS = ("mean", "mean_precision", "dof", "scale")


@value
class Prior:
    """The prior of PRML 10.2, in the data's units. A field left out is set from the data.

    Attributes:
        concentration: alpha_0 of the weights: a number, or one for each component.
        mean: m_0, where the components' means are expected: a number, or one for each column.
        mean_precision: beta_0, the number of rows that `mean` is worth.
        dof: nu_0, the degrees of freedom of the Wishart on each precision.
        scale: W_0, the Wishart's (D, D) scale, or its diagonal. E[precision] = dof * scale.
        resolution: The step that each column was rounded to. If left out, it is 0 when `scale`
            is given, and is estimated otherwise.
        process: "dirichlet", or "stick_breaking" for a Dirichlet process.
        covariance: The type that `vg.fit` uses unless it is given another.
    """

    concentration: Array = None
    mean: Array = None
    mean_precision: Array = None
    dof: Array = None
    scale: Array = None
    resolution: Array = None
    process: str = field(default="dirichlet", metadata=STATIC)
    covariance: str = field(default="full", metadata=STATIC)

    def given(self) -> dict[str, Array]:
        """The numeric fields that were not left out."""
        names = ("concentration", *COMPONENT_FIELDS, "resolution")
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

    @property
    def blur(self) -> Array:
        """The variance of a value that is uniform within its rounding step."""
        return self.resolution**2 / 12

    @property
    def has_sticks(self) -> bool:
        """A lone component has weight 1 under either process."""
        return self.process == "stick_breaking" and len(self.concentration) > 1

    @property
    def exchangeable(self) -> bool:
        """Whether every labelling of the components is as likely."""
        level = self.concentration.min() == self.concentration.max()
        return self.process == "dirichlet" and bool(level)

    def weights(self) -> Weights:
        if self.has_sticks:
            ones = namespace(self.concentration).ones_like(self.concentration)
            return StickBreaking(ones, self.concentration)
        return Dirichlet(self.concentration)

    def components(self) -> GaussWishart:
        arrays = {name: getattr(self, name)[None] for name in COMPONENT_FIELDS}
        return GaussWishart(**arrays, structure=COVARIANCES[self.covariance])

    def belief(self) -> Belief:
        """The families of a complete prior, whose fields are arrays of their full shapes."""
        return Belief(self.weights(), self.components())
