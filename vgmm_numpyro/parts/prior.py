"""The prior as users write it."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import field, fields, replace
from typing import Any

import numpy as np

from vgmm_numpyro.data.covariates import Covariates
from vgmm_numpyro.data.extras import COVARIATES
from vgmm_numpyro.data.levels import Levels
from vgmm_numpyro.support.arrays import Array
from vgmm_numpyro.support.values import STATIC, value

BY_COMPONENT = ("concentration", "group_base", "tail_dof", "factor_precision")
"""The fields that have an entry for each component."""


class Unstated(str):
    """A default that `vg.fit` may replace with one that suits the table."""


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
        covariance: The type that `vg.fit` uses unless it is given another. If left out, it is
            "full", or for a wide table "low_rank" or "diagonal".
        group_concentration: gamma. Each group's weights are Dirichlet(gamma * base).
        group_base: base, the weights that a new group is expected to have, (K,).
        group_precision: kappa. A group's mean differs from the shared one as the mean of kappa
            rows would.
        vary: What differs by group. `vg.fit` sets this and the rest, to complete the model.
        groups: The groups' names.
        classes: The class that each component belongs to, or None for one that is free.
        missing: Whether rows may have gaps, which a model under `jax.jit` cannot see for itself.
        tails: "gaussian", or "student" for Student-t components, unless `vg.fit` is told.
        tail_dof: The Student-t's degrees of freedom: a number, or one for each component.
        family: Your own `vg.Family`, in place of Gaussians.
        hyperparameters: Those of its conjugate prior.
        design_effect: How many rows, or how much of their weight, count as one independent row.
            If left out, it is 1 when `scale` is given, and is estimated otherwise.
        mean_covariates, weight_covariates: Their names, centre and covariance, set by `vg.fit`.
        errors: Whether the rows have known errors.
        slope_precision: tau, the number of rows that the prior of the means' slopes is worth.
        logit_scale: The deviation of each intercept of the weights, and of each slope on a
            whitened covariate.
        group_logit_precision: With `weight_covariates`, that of each group's own logits.
        levels: Which columns are categories, and their levels, set by `vg.fit`. The fields
            above are of the other columns.
        level_concentration: s, how many rows a column's base is worth to each component: a
            number, or one for each categorical column.
        level_base: The probabilities that the levels are expected to have, column after column.
        max_rank: R, the most factors that a low-rank component may have.
        factor_precision: How many rows the prior of each factor's loadings is worth: a number,
            or (K, R).
    """

    concentration: Array = None
    mean: Array = None
    mean_precision: Array = None
    dof: Array = None
    scale: Array = None
    resolution: Array = None
    process: str = field(default="dirichlet", metadata=STATIC)
    covariance: str = field(default=Unstated("full"), metadata=STATIC)
    group_concentration: Array = None
    group_base: Array = None
    group_precision: Array = None
    vary: tuple[str, ...] = field(default=(), metadata=STATIC)
    groups: tuple[Hashable, ...] = field(default=(), metadata=STATIC, repr=False)
    classes: tuple[Hashable, ...] = field(default=(), metadata=STATIC)
    missing: bool = field(default=False, metadata=STATIC)
    tails: str = field(default="gaussian", metadata=STATIC)
    tail_dof: Array = None
    family: Any = field(default=None, metadata=STATIC)
    hyperparameters: Array = None
    design_effect: float | None = field(default=None, metadata=STATIC)
    mean_covariates: Any = field(default=None, metadata=STATIC)
    weight_covariates: Any = field(default=None, metadata=STATIC)
    errors: bool = field(default=False, metadata=STATIC)
    slope_precision: Array = None
    logit_scale: Array = None
    group_logit_precision: Array = None
    levels: Levels = field(default=Levels(), metadata=STATIC, repr=False)
    level_concentration: Array = None
    level_base: Array = None
    max_rank: int = field(default=12, metadata=STATIC)
    factor_precision: Array = None

    def given(self) -> dict[str, Array]:
        """The numeric fields that were not left out."""
        numeric = (each.name for each in fields(self) if not each.metadata)
        return {name: getattr(self, name) for name in numeric if getattr(self, name) is not None}

    @property
    def structure(self) -> tuple[Any, ...]:
        """Posteriors under priors of one structure and one K have the same parameters."""
        of_components = (
            self.covariance,
            self.tails,
            type(self.family),
            self.mean_covariates,
            self.levels,
            self.max_rank,
        )
        return *of_components, self.process, self.vary, self.groups, self.weight_covariates

    @property
    def covariates(self) -> dict[str, Covariates]:
        """Those that the model has, by keyword."""
        return {keyword: own for keyword in COVARIATES if (own := getattr(self, keyword))}

    @property
    def stated_size(self) -> int | None:
        """K, if a field has an entry for each component."""
        return next((len(a) for a in self.by_component().values() if np.ndim(a)), None)

    def changed(self, fields: Mapping[str, Array]) -> Prior:
        return replace(self, **fields)

    def with_levels(self, levels: Levels) -> Prior:
        """For these columns, which may have more levels. A new one is as rare as the rarest."""
        own, fields = self.levels, dict[str, Any](levels=levels)
        if (
            own
            and own.categorical == levels.categorical
            and np.shape(self.level_base) == (len(own),)
        ):
            base = np.minimum.reduceat(self.level_base, own.starts)[levels.owner]
            base[own.places_among(levels)] = self.level_base
            fields["level_base"] = base
        if levels and np.shape(self.resolution) == (len(levels.names),):
            fields["resolution"] = np.asarray(self.resolution)[levels.measured]
        return self.changed(fields)

    def sized(self, components: int) -> Prior:
        """With an entry for each of so many components, where one number stood for them all."""
        own = self.by_component().items()
        return self.changed({n: np.full(self.shape_of(n, components), a) for n, a in own})

    def shape_of(self, name: str, components: int) -> tuple[int, ...]:
        """That of a field in `BY_COMPONENT`."""
        return (components, self.max_rank) if name == "factor_precision" else (components,)

    def unsized(self) -> Prior:
        """The inverse of `sized`."""
        return self.changed(
            {name: np.ravel(array)[0] for name, array in self.by_component().items()}
        )

    def by_component(self) -> dict[str, Array]:
        return {name: array for name, array in self.given().items() if name in BY_COMPONENT}
