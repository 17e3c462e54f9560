"""The prior as users write it."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import field, replace

import numpy as np

from vgmm_numpyro.arrays import Array, namespace
from vgmm_numpyro.families.covariance import COVARIANCES
from vgmm_numpyro.families.dirichlet import Dirichlet
from vgmm_numpyro.families.gauss_wishart import GaussWishart
from vgmm_numpyro.families.group_means import GroupMeans
from vgmm_numpyro.families.group_weights import GroupWeights
from vgmm_numpyro.families.stick_breaking import StickBreaking
from vgmm_numpyro.mixture.belief import Belief, Weights
from vgmm_numpyro.values import STATIC, value

PROCESSES = ("dirichlet", "stick_breaking")
COMPONENT_FIELDS = ("mean", "mean_precision", "dof", "scale")
GROUP_FIELDS = {"weights": ("group_concentration", "group_base"), "means": ("group_precision",)}
"""What may vary by group, and the fields that say how much."""
POOLING_FIELDS = (*GROUP_FIELDS["weights"], *GROUP_FIELDS["means"])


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
        group_concentration: gamma. Each group's weights are Dirichlet(gamma * base).
        group_base: base, the weights that a new group is expected to have, (K,).
        group_precision: kappa. A group's mean differs from the shared one as the mean of kappa
            rows would.
        vary: What differs by group. `vg.fit` sets this and the rest, to complete the model.
        groups: The groups' names.
        classes: The class that each component belongs to, or None for one that is free.
        missing: Whether rows may have gaps, which a model under `jax.jit` cannot see for itself.
    """

    concentration: Array = None
    mean: Array = None
    mean_precision: Array = None
    dof: Array = None
    scale: Array = None
    resolution: Array = None
    process: str = field(default="dirichlet", metadata=STATIC)
    covariance: str = field(default="full", metadata=STATIC)
    group_concentration: Array = None
    group_base: Array = None
    group_precision: Array = None
    vary: tuple[str, ...] = field(default=(), metadata=STATIC)
    groups: tuple[Hashable, ...] = field(default=(), metadata=STATIC, repr=False)
    classes: tuple[Hashable, ...] = field(default=(), metadata=STATIC)
    missing: bool = field(default=False, metadata=STATIC)

    def given(self) -> dict[str, Array]:
        """The numeric fields that were not left out."""
        names = ("concentration", *COMPONENT_FIELDS, "resolution", *POOLING_FIELDS)
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

    @property
    def pooling_fields(self) -> list[str]:
        """The fields that `vary` calls for."""
        return [name for aspect in self.vary for name in GROUP_FIELDS[aspect]]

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
        shares = self.group_base if "weights" in self.vary else self.concentration
        level = bool(shares.min() == shares.max())
        return self.process == "dirichlet" and level and not self.classes

    @property
    def form(self) -> tuple[Hashable, ...]:
        """Posteriors under priors of one form and one K have the same parameters."""
        return self.covariance, self.process, self.vary, self.groups

    def changed(self, fields: Mapping[str, Array]) -> Prior:
        return replace(self, **fields)

    def sized(self, components: int) -> Prior:
        """With an entry for each of so many components, where one number stood for them all."""
        return self.changed({n: np.full(components, a) for n, a in self._by_component().items()})

    def unsized(self) -> Prior:
        """The inverse of `sized`."""
        return self.changed({name: array[0] for name, array in self._by_component().items()})

    def _by_component(self) -> dict[str, Array]:
        return {n: a for n, a in self.given().items() if n in ("concentration", "group_base")}

    def weights(self) -> Weights:
        if "weights" in self.vary:
            return GroupWeights(self.group_concentration * self.group_base[None])
        if self.has_sticks:
            ones = namespace(self.concentration).ones_like(self.concentration)
            return StickBreaking(ones, self.concentration)
        return Dirichlet(self.concentration)

    def components(self) -> GaussWishart:
        arrays = {name: getattr(self, name)[None] for name in COMPONENT_FIELDS}
        return GaussWishart(**arrays, structure=COVARIANCES[self.covariance])

    def belief(self) -> Belief:
        """The families of a complete prior, whose fields are arrays of their full shapes."""
        means = None
        if "means" in self.vary:
            offset, kappa = 0 * self.mean[None, None], self.group_precision[None, None]
            means = GroupMeans(offset, kappa, own=0 * kappa)
        return Belief(self.weights(), self.components(), means)
