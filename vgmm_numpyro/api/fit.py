"""`Fit`: a fitted mixture, and all that users do with one."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Unpack

import numpy as np

from vgmm_numpyro.api import display
from vgmm_numpyro.api.gaussian import Gaussian
from vgmm_numpyro.api.prediction import Mixture, Predictor
from vgmm_numpyro.api.rowwise import by_row
from vgmm_numpyro.data.annotations import annotated, numbered_as
from vgmm_numpyro.data.arguments import whole_number
from vgmm_numpyro.data.categories import Categories, is_one_name, name_array
from vgmm_numpyro.data.coding import as_fitted_table, with_codes
from vgmm_numpyro.data.covariates import Covariates
from vgmm_numpyro.data.extras import (
    Extras,
    given_extras,
    one_row,
    require_errors,
    with_fitted_extras,
)
from vgmm_numpyro.data.table import UNKNOWN, Names, Table, class_numbers, rounding_noise
from vgmm_numpyro.errors import InputError
from vgmm_numpyro.io import saved_fits
from vgmm_numpyro.parts.components.gaussian.components import GaussianComponents
from vgmm_numpyro.parts.components.gaussian.group_means import SharedMeans
from vgmm_numpyro.parts.components.low_rank.components import LowRankComponents
from vgmm_numpyro.parts.components.product import Product
from vgmm_numpyro.parts.compose import compose
from vgmm_numpyro.parts.family import Family
from vgmm_numpyro.parts.model import Model
from vgmm_numpyro.parts.predictive import NEW_GROUP, Predictive
from vgmm_numpyro.parts.prior import Prior
from vgmm_numpyro.parts.summary import Summary
from vgmm_numpyro.parts.tree import Tree
from vgmm_numpyro.parts.weights.dirichlet import Dirichlet
from vgmm_numpyro.support.archive import PathLike
from vgmm_numpyro.support.arrays import Array
from vgmm_numpyro.support.softmax import best, softmax
from vgmm_numpyro.support.values import map_arrays, read_only

_PRINTED_COLUMNS = 16


class Recent(NamedTuple):
    """A summary cannot be split, so the next update fits these rows again, with its own."""

    before: Fit | None
    rows: Table

    @staticmethod
    def of(before: Fit | None, rows: Table) -> Recent:
        # Indexing copies the rows, whose array the caller may fill again.
        own = rows.gathered().picked(np.arange(rows.n_rows))
        return Recent(before and replace(before, recent=None), own)


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Predictor):
    """A variational posterior. Arrays are NumPy, read-only and in the data's units.

    Attributes:
        prior: The complete prior that was used.
        learned: The names of its fields that were learned from the data.
        estimated: Which of its other fields, and of "components", were set from the data.
        posterior: The distributions of the `.weights` and of the `.components`.
        summary: Each component's count and statistics, which stand in for the rows.
        elbo: The bound on ln p(x) under `prior`, with every constant.
        elbo_trace: The bound after each iteration, or each round of stochastic steps.
        converged: Whether the bound had stopped rising, to within `tol` per row.
        n_iter: The number of iterations or steps.
        scores: The best score seen at each K that was tried on all the rows.
        n_rows: The number of rows fitted.
        columns: Their names, if they came in a frame.
        missed: If there were gaps, how many of each component's rows lack each column: (K, G, D)
            by group, or (K, 1, D).
        tol, dtype: As `vg.fit` had them.
        cut: The number of clusters that `with_clusters` chose, if it did.
        recent: The last few rows, while they are too few to show a cluster. They are never saved.
    """

    prior: Prior
    learned: frozenset[str]
    estimated: frozenset[str]
    posterior: Model
    summary: Summary
    elbo: float
    elbo_trace: np.ndarray
    converged: bool
    n_iter: int
    scores: Mapping[int, float]
    n_rows: int
    columns: Names | None
    missed: np.ndarray | None
    tol: float
    dtype: str
    cut: int | None = None
    recent: Recent | None = None

    def __post_init__(self) -> None:
        for name in ("prior", "posterior", "summary", "elbo_trace", "missed"):
            object.__setattr__(self, name, map_arrays(read_only, getattr(self, name)))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"recent": None}

    # The components

    @property
    def counts(self) -> np.ndarray:
        """The rows that each component holds, (K,). N_k is this over `design_effect`."""
        return read_only(self.summary.count * self.design_effect)

    @property
    def design_effect(self) -> float:
        """How many rows, or how much of their weight, counted as one independent row."""
        return self.prior.design_effect or 1.0

    @property
    def n_components(self) -> int:
        """K, empty components included."""
        return len(self.summary.count)

    @property
    def n_active(self) -> int:
        """The number of components that hold rows."""
        return len(self.summary.active)

    @property
    def n_columns(self) -> int:
        return len(self.prior.levels.names or self.prior.resolution)

    @property
    def weights(self) -> np.ndarray:
        """E[pi], (K,). Weights that vary by group or with covariates are averaged over the rows."""
        weights = self.posterior.weights.mean
        if self.prior.weight_covariates:
            weights = self.summary.count / self.summary.count.sum()
        elif self.posterior.weights.by_group:
            weights = np.average(weights, axis=0, weights=self.summary.group_count.sum(0))
        return read_only(weights)

    @cached_property
    def means(self) -> np.ndarray:
        """m_k, (K, D). With `mean_covariates`, at their average. For a family, of its parameter."""
        measured = self.posterior.components.measured
        return self._with_flags(measured.mean if measured else np.zeros((self.n_components, 0)))

    @property
    def numeric_columns(self) -> list[Hashable]:
        """Those of `means` and `covariances`: the measurements, and any columns of 0 and 1."""
        positions = self.prior.levels.numeric if self.prior.levels else range(self.n_columns)
        return [self.columns[j] if self.columns else j for j in positions]

    @property
    def covariances(self) -> np.ndarray:
        """The inverse of E[Lambda_k], (K, D, D). With groups, it is the covariance within one."""
        if not self.posterior.components.measured:
            return self._with_variances_of_flags(np.zeros((self.n_components, 0, 0)))
        return self._with_variances_of_flags(self.gaussians.covariance)

    @property
    def variances(self) -> np.ndarray:
        """The diagonals of `covariances`, (K, D), for which no D x D matrix is made."""
        if not self.posterior.components.measured:
            return self._with_flags(np.zeros((self.n_components, 0)), moment=1)
        return self._with_flags(self.gaussians.variances, moment=1)

    @property
    def ranks(self) -> np.ndarray:
        """How many factors each low-rank component uses, (K,). Other kinds have none."""
        return read_only(self.loadings.any(1).sum(-1))

    @cached_property
    def loadings(self) -> np.ndarray:
        """Low-rank components' factors, strongest first, (K, D, R). Those not in use are 0."""
        if not isinstance(own := self.posterior.components.measured, LowRankComponents):
            return np.zeros((self.n_components, len(self.numeric_columns), 0))
        return read_only(self._with_zeros_for_flags(own.loadings_in_use, 1))

    @property
    def tail_dof(self) -> np.ndarray:
        """Each component's Student-t degrees of freedom, (K,). A Gaussian's are infinite."""
        return read_only(np.full(self.n_components, self.prior.given().get("tail_dof", np.inf)))

    def component(self, k: int) -> Gaussian:
        """The Gaussian with component k's entries of `means` and `covariances`."""
        if whole_number("k", k, 0) >= self.n_components:
            raise InputError(f"k must be below the {self.n_components} components, not {k}")
        if self.prior.levels:
            covariance = self.covariances[k]
        else:
            covariance = self.gaussians.covariance_among(k, np.arange(self.n_columns))
        return Gaussian(self.means[k], covariance, self.columns and tuple(self.numeric_columns))

    @property
    def gaussians(self) -> GaussianComponents:
        if not isinstance(components := self.posterior.components.measured, GaussianComponents):
            title = self.posterior.components.title
            raise InputError(f"this needs covariances, which {title} components lack")
        return components

    def measured_positions(self, columns: Sequence[Any]) -> list[int]:
        """Where these columns are among the measurements, which `gaussians` describes."""
        found, levels = self.positions(columns), self.prior.levels
        for column, j in zip(columns, found, strict=True):
            if j in levels.categorical:
                raise InputError(f"column {column!r} is a category; see levels and plots.profile")
        return [levels.measured.index(j) for j in found] if levels else found

    @property
    def _categories(self) -> Any:
        return self.predictive.categories if self.prior.levels else None

    def _with_zeros_for_flags(self, array: np.ndarray, axis: int) -> np.ndarray:
        own = self._categories
        return own.with_flags(array, axis) if own else array

    @property
    def relevance(self) -> dict[Hashable, float]:
        """For each categorical column, the share of its entropy that the components explain."""
        own = self._categories
        shares = own.relevance(self.weights).tolist() if own else []
        return dict(zip(self._categorical_columns, shares, strict=True))

    # Covariates

    @property
    def slopes(self) -> np.ndarray:
        """How each component's mean in each column rises with each mean covariate, (K, D, P)."""
        if not (covariates := self.prior.mean_covariates):
            return np.zeros((*self.means.shape, 0))
        own = covariates.per_unit(self.posterior.components.measured.slopes.mean)
        return read_only(self._with_zeros_for_flags(own, 1))

    @property
    def intercepts(self) -> np.ndarray:
        """Each component's mean where the mean covariates are 0, (K, D)."""
        centre = np.array(getattr(self.prior.mean_covariates, "centre", ()))
        return read_only(self.means - self.slopes @ centre)

    @property
    def weight_slopes(self) -> np.ndarray:
        """How each component's logit rises with each weight covariate, (K, P). They sum to 0."""
        gate = self.posterior.weights.gate()
        return read_only(
            gate.variables()["weight_slopes"] if gate else np.zeros((len(self.means), 0))
        )

    def at(
        self, *, mean_covariates: Any = None, weight_covariates: Any = None, group: Hashable = None
    ) -> Mixture:
        """The mixture at one value of each covariate: a number, a list, or a dict by name."""
        given = Extras(mean_covariates=mean_covariates, weight_covariates=weight_covariates)
        row = {k: one_row(k, each, self._covariates) for k, each in given_extras(given).items()}
        table = self.matching_table(np.full((1, self.n_columns), np.nan), row)
        law = self.predictive.of_group(NEW_GROUP if group is None else self._group_number(group))
        return Mixture(law.at(table.rows()), self.columns, self.n_columns)

    @property
    def _covariates(self) -> dict[str, Covariates]:
        return self.prior.covariates

    # Groups and labels

    @property
    def groups(self) -> Names:
        """The groups' names, sorted."""
        return self.prior.groups

    @property
    def group_weights(self) -> np.ndarray:
        """Each group's E[pi], (G, K)."""
        return np.broadcast_to(self.posterior.weights.mean, (len(self.groups), self.n_components))

    @property
    def group_means(self) -> np.ndarray:
        """Each group's means, (G, K, D)."""
        own = self.posterior.group_means
        means = (
            self.means
            if own is None
            else self.means + self._with_zeros_for_flags(own.offset, 2).swapaxes(0, 1)
        )
        return np.broadcast_to(means, (len(self.groups), *self.means.shape))

    def group(self, name: Hashable) -> Mixture:
        """One group's own mixture, with its `weights` and `means`. None gives a new group's."""
        law = self._for_any_row.of_group(self._group_number(name))
        return Mixture(law, self.columns, self.n_columns)

    def _group_number(self, name: Hashable) -> int:
        if not self.groups:
            raise InputError("the fit was made without groups")
        return int(Categories.of("group", [name], 1).among(self.groups, "group", strict=True)[0])

    @property
    def ungrouped(self) -> Model:
        """The posterior without its groups."""
        weights, components = self.posterior.weights, self.posterior.components
        if weights.by_group:
            weights = Dirichlet(self.summary.count + self.prior.given().get("group_base", 1))
        if self.posterior.group_means:
            shared = replace(self.gaussians, group_means=SharedMeans())
            components = Product(shared, components.categories) if components.categories else shared
        return Model(weights, components)

    @property
    def classes(self) -> np.ndarray:
        """Each component's class, (K,), if there were labels. A free component's is None."""
        return read_only(name_array(self.prior.classes))

    # Clusters

    @cached_property
    def tree(self) -> Tree:
        """The tree over the active components. With labels, each class is one of its branches."""
        prior, noise = compose(self.prior).components, rounding_noise(self.prior.resolution)
        tree = self.posterior.components.tree(prior, self.summary, noise)
        return (
            replace(tree, default=self._class_places[tree.leaves]) if self.prior.classes else tree
        )

    @cached_property
    def clustering(self) -> dict[int, int]:
        """The cluster of each component that belongs to one. With labels, each class is one."""
        if self.cut or not self.prior.classes:
            return self.tree.cut(self.cut)
        owned = np.flatnonzero(class_numbers(self.prior.classes) != UNKNOWN)
        members = np.union1d(self.summary.active, owned)
        clusters = np.unique(self._class_places[members], return_inverse=True)[1]
        return dict(zip(members.tolist(), clusters.tolist(), strict=True))

    @property
    def _class_places(self) -> np.ndarray:
        """The first component of each component's class, or a free one's own place."""
        owner = class_numbers(self.prior.classes)
        return np.where(owner == UNKNOWN, np.arange(len(owner)), owner)

    @property
    def n_clusters(self) -> int:
        return max(self.clustering.values()) + 1

    @property
    def cluster_names(self) -> list[Any]:
        """Each cluster's class, or else "cluster 0" and so on."""
        classes = {} if self.cut else dict(enumerate(self.prior.classes))
        names = {c: classes.get(k) for k, c in self.clustering.items()}
        return [
            f"cluster {c}" if names.get(c) is None else names[c] for c in range(self.n_clusters)
        ]

    def with_clusters(self, n: int | None) -> Fit:
        """The same fit, with the tree's cut into `n` as its clusters. None restores the default."""
        if n is not None:
            self.tree.cut(n)  # Refuses a number that it cannot give.
        return replace(self, cut=None if n is None else int(n))

    def clusters(
        self, x: Any, n: int | None = None, *, groups: Any = None, **extras: Unpack[Extras]
    ) -> np.ndarray:
        """Each row's likeliest cluster, (N,), among the default ones or among `n`."""
        shares = self._cluster_shares(n)
        return self._by_row(x, groups, extras, lambda logits: best(shares(logits)))

    def cluster_proba(
        self, x: Any, n: int | None = None, *, groups: Any = None, **extras: Unpack[Extras]
    ) -> np.ndarray:
        """Each cluster's probability, (N, `n_clusters`), or (N, `n`)."""
        shares = self._cluster_shares(n)
        return self._by_row(x, groups, extras, lambda logits: shares(logits).T)

    def _cluster_shares(self, n: int | None) -> Callable[[Array], Array]:
        clustering = self.clustering if n is None else self.tree.cut(n)
        members = np.equal.outer(range(max(clustering.values()) + 1), list(clustering.values()))
        return lambda logits: members @ softmax(logits[list(clustering)])

    # Rows

    @cached_property
    def predictive(self) -> Predictive:
        return Predictive.of(compose(self.prior), self.posterior, self.missed)

    def matching_table(self, x: Any, extras: Mapping[str, Any] | None = None) -> Table:
        """Check `x` and any `extras`, and put their columns in the fit's order."""
        table = as_fitted_table(x, self.columns, self.n_columns, self.prior.levels)
        table = replace(table, names=table.names or self.columns)
        table = table if extras is None else with_fitted_extras(table, extras, self._covariates)
        return with_codes(table, self.prior.levels)

    def responsibilities(
        self, x: Any, *, groups: Any = None, labels: Any = None, **extras: Unpack[Extras]
    ) -> np.ndarray:
        """The variational r_nk, (N, K). Only the groups that were fitted have them."""
        table, joint = self.matching_table(x, extras), self.posterior.log_joint()
        require_errors(table, self.prior.errors)
        if groups is not None and is_one_name(groups, self.groups):
            groups = [groups] * table.n_rows
        table, _ = annotated(table, None, groups, labels)
        table = numbered_as(table, self.groups, self.prior.classes, needs_labels=False)
        table = replace(table, noise=rounding_noise(self.prior.resolution))
        return by_row(self.predictive, table, lambda *found: softmax(found[-1]).T, joint=joint)

    def update(
        self,
        x: Any,
        *,
        sample_weight: Any = None,
        groups: Any = None,
        labels: Any = None,
        distributed: bool = False,
        **extras: Unpack[Extras],
    ) -> Fit:
        """A new fit that has also seen these rows. The earlier ones count through their summary."""
        from vgmm_numpyro.api.streaming import updated  # It makes a Fit, so it imports this file.

        return updated(self, x, (sample_weight, groups, labels), extras, distributed)

    def save(self, path: PathLike) -> None:
        """Write one file that `vg.load` reads. A file already there stays until this is whole."""
        saved_fits.write(vars(self), path)

    def describe(self, max_columns: int | None = None) -> str:
        """The printed form, with all the columns unless `max_columns` limits them."""
        return display.account(self, max_columns).as_text()

    def __repr__(self) -> str:
        return self.describe(_PRINTED_COLUMNS)

    def _repr_html_(self) -> str:
        return display.account(self, _PRINTED_COLUMNS).as_html()


def load(path: PathLike, *, family: Family | None = None) -> Fit:
    """Read what `Fit.save` wrote. It runs no code from the file, so pass any `family` again."""
    return Fit(**saved_fits.read(path, family))
