"""What a fit found, as a record."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from vgmm_numpyro.data.categories import name_array
from vgmm_numpyro.data.reading import as_table
from vgmm_numpyro.data.table import Names, Table
from vgmm_numpyro.families.dirichlet import Dirichlet
from vgmm_numpyro.mixture.belief import Belief
from vgmm_numpyro.mixture.clusters import Clusters, find_clusters
from vgmm_numpyro.mixture.prior import Prior
from vgmm_numpyro.mixture.summary import Summary, active
from vgmm_numpyro.values import map_arrays, read_only

_GROUPS_TO_JUDGE_BY = 7


@dataclass(frozen=True, eq=False, repr=False)
class Fitted:
    """A variational posterior. Arrays are NumPy, read-only and in the data's units.

    Attributes:
        prior: The complete prior that was used.
        learned: The names of its fields that were learned from the data.
        estimated: Which of "mean", "resolution" and "components" were set from the data.
        posterior: `.weights` is the weights' distribution, and `.components` the Gauss-Wisharts.
        summary: Each component's count, mean and scatter, which stand in for the rows.
        elbo: The bound on ln p(x) under `prior`, with every constant.
        elbo_trace: The bound after each iteration, or each round of stochastic steps.
        converged: Whether the bound had stopped rising, to within `tol` per row.
        n_iter: The number of iterations or steps.
        scores: The best score seen at each K that was tried on all the rows.
        n_rows: The number of rows fitted.
        columns: Their names, if they came in a frame.
        tol, dtype: As `vg.fit` had them.
        missed: If there were gaps, how many of each component's rows lack each column: (K, G, D)
            by group, or (K, 1, D).
    """

    prior: Prior
    learned: frozenset[str]
    posterior: Belief
    summary: Summary
    elbo: float
    elbo_trace: np.ndarray
    converged: bool
    n_iter: int
    scores: Mapping[int, float]
    n_rows: int
    columns: Names | None
    missed: np.ndarray | None = None
    estimated: frozenset[str] = frozenset()
    tol: float = 0.0
    dtype: str = "float64"

    def __post_init__(self) -> None:
        for name in ("prior", "posterior", "summary", "elbo_trace", "missed"):
            if (part := getattr(self, name)) is not None:
                object.__setattr__(self, name, map_arrays(read_only, part))

    @property
    def counts(self) -> np.ndarray:
        """N_k, the rows that each component holds, (K,)."""
        return self.summary.count

    @property
    def n_components(self) -> int:
        """The number of slots, empty ones included."""
        return len(self.counts)

    @property
    def n_active(self) -> int:
        """The number of components that hold at least half a row."""
        return len(active(self.counts))

    @property
    def n_clusters(self) -> int:
        return int(self.clustering.labels.max()) + 1

    @property
    def weights(self) -> np.ndarray:
        """E[pi], (K,). Weights that vary by group are averaged over the rows."""
        weights = self.posterior.weights.mean
        if "weights" in self.prior.vary:
            weights = np.average(weights, axis=0, weights=self.summary.group_count.sum(0))
        return read_only(weights)

    @property
    def means(self) -> np.ndarray:
        """m_k, (K, D)."""
        return read_only(self.posterior.components.mean)

    @property
    def covariances(self) -> np.ndarray:
        """The inverse of E[Lambda_k], (K, D, D). With groups, it is the covariance within one."""
        return read_only(self.posterior.components.covariance)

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
        means = self.means if own is None else self.means + own.offset.swapaxes(0, 1)
        return np.broadcast_to(means, (len(self.groups), *self.means.shape))

    @property
    def classes(self) -> np.ndarray:
        """Each component's class, (K,), if there were labels. A free component's is None."""
        return read_only(name_array(self.prior.classes))

    @property
    def ungrouped(self) -> Belief:
        """The posterior without its groups."""
        weights = self.posterior.weights
        if "weights" in self.prior.vary:
            weights = Dirichlet(self.counts + self.prior.group_base)
        return Belief(weights, self.posterior.components)

    @cached_property
    def clustering(self) -> Clusters:
        """Which components make up each cluster. With labels, each class is one."""
        shared = self.posterior.components
        if not self.prior.classes:
            places = [shared.mean]
            if "means" in self.prior.vary:  # No rows need lie at the shared means.
                largest = np.argsort(-self.summary.group_count.sum(0))[:_GROUPS_TO_JUDGE_BY]
                places = list(self.group_means[largest])
            each = (
                find_clusters(self.weights, replace(shared, mean=m), self.counts) for m in places
            )
            return sorted(each, key=lambda found: found.labels.max())[len(places) // 2]
        classes = self.prior.classes
        firsts = [k if name is None else classes.index(name) for k, name in enumerate(classes)]
        alive = np.union1d(active(self.counts), np.flatnonzero([c is not None for c in classes]))
        return Clusters(alive, np.unique(np.array(firsts)[alive], return_inverse=True)[1])

    @property
    def cluster_names(self) -> list[Any]:
        """Each cluster's class, or else "cluster 0" and so on."""
        names: list[Any] = [f"cluster {index}" for index in range(self.n_clusters)]
        for k, cluster in zip(self.clustering.members, self.clustering.labels, strict=True):
            if self.prior.classes and self.prior.classes[k] is not None:
                names[cluster] = self.prior.classes[k]
        return names

    def matching_table(self, x: Any) -> Table:
        """Check `x`, and put its columns in the fit's order."""
        table = as_table(x, self.columns, self.posterior.components.columns)
        return replace(table, names=table.names or self.columns)
