"""`Fit`: a fitted mixture, and what it says about new rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from vgmm_numpyro import display
from vgmm_numpyro.data.arguments import whole_number
from vgmm_numpyro.data.table import Names, Table, as_table, column_labels, row_slices
from vgmm_numpyro.display import counted
from vgmm_numpyro.mixture.belief import Belief
from vgmm_numpyro.mixture.clusters import Clusters, find_clusters
from vgmm_numpyro.mixture.prior import Prior
from vgmm_numpyro.mixture.summary import active
from vgmm_numpyro.values import map_arrays, register_pytrees

_PRINTED_COLUMNS = 16


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A variational posterior. Arrays are NumPy, read-only and in the data's units.

    Attributes:
        prior: The complete prior that was used.
        learned: The names of its fields that were learned from the data.
        posterior: `.weights` is the Dirichlet, and `.components` the Gauss-Wisharts.
        counts: N_k, the rows that each component holds.
        elbo: The bound on ln p(x) under `prior`, with every constant.
        elbo_trace: The bound after each iteration, or each round of stochastic steps.
        converged: Whether the bound had stopped rising, to within `tol` per row.
        n_iter: The number of iterations or steps.
        scores: The best score seen at each K that was tried on all the rows.
        n_rows: The number of rows fitted.
        columns: Their names, if they came in a frame.
    """

    prior: Prior
    learned: frozenset[str]
    posterior: Belief
    counts: np.ndarray
    elbo: float
    elbo_trace: np.ndarray
    converged: bool
    n_iter: int
    scores: dict[int, float]
    n_rows: int
    columns: Names | None
    tol: float
    dtype: str

    def __post_init__(self) -> None:
        register_pytrees()
        for name in ("prior", "posterior", "counts", "elbo_trace"):
            object.__setattr__(self, name, map_arrays(_read_only, getattr(self, name)))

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
        return int(self._clusters.labels.max()) + 1

    @property
    def weights(self) -> np.ndarray:
        """E[pi], (K,)."""
        return _read_only(self.posterior.weights.mean)

    @property
    def means(self) -> np.ndarray:
        """m_k, (K, D)."""
        return _read_only(self.posterior.components.mean)

    @property
    def covariances(self) -> np.ndarray:
        """The inverse of E[Lambda_k], (K, D, D)."""
        return _read_only(self.posterior.components.covariance)

    def predict(self, x: Any) -> np.ndarray:
        """The most probable component of each row under the predictive, (N,)."""
        return self._by_row(x, self.posterior.log_predictive, lambda logits: logits.argmax(0))

    def clusters(self, x: Any) -> np.ndarray:
        """Like `predict`, but components with no dip in density between them count as one, (N,)."""
        members, labels = self._clusters.members, self._clusters.labels
        return self._by_row(
            x, self.posterior.log_predictive, lambda logits: labels[logits[members].argmax(0)]
        )

    def predict_proba(self, x: Any) -> np.ndarray:
        """Each component's probability under the predictive, (N, K)."""
        return self._by_row(x, self.posterior.log_predictive, _softmax)

    def log_prob(self, x: Any) -> np.ndarray:
        """The log density of the predictive, a mixture of Student-t distributions, (N,)."""
        return self._by_row(x, self.posterior.log_predictive, _log_sum_exp)

    def responsibilities(self, x: Any) -> np.ndarray:
        """The variational r_nk, (N, K)."""
        return self._by_row(x, self.posterior.log_rho().blurred(self.prior.blur), _softmax)

    def sample(self, n: int, seed: int = 0) -> np.ndarray:
        """Draws from the predictive, (n, D)."""
        rng = np.random.default_rng(whole_number("seed", seed, 0))
        labels = rng.choice(self.n_components, whole_number("n", n, 0), p=self.weights)
        return np.asarray(self.posterior.components.predictive().sample(rng, labels))

    def describe(self, max_columns: int | None = None) -> str:
        """The printed form, with all the columns unless `max_columns` limits them."""
        n_columns, shown = self.means.shape[1], active(self.counts)
        names = column_labels(self.columns, n_columns)
        means, variances = self.means[shown], self.covariances[shown].diagonal(0, 1, 2)
        columns = display.size_columns(shown, self._clusters, self.weights, self.counts)
        columns += map(display.data_column, names[:max_columns], means.T, variances.T)
        state = "converged after" if self.converged else "NOT CONVERGED after"
        lines = [
            f"Gaussian mixture of {counted(self.n_active, 'component')} in "
            f"{counted(self.n_clusters, 'cluster')}, with {self.prior.covariance} covariances",
            f"Fitted to {counted(self.n_rows, 'row')} of {counted(n_columns, 'column')}: "
            f"ELBO {self.elbo:.6f}, {state} {counted(self.n_iter, 'iteration')}",
            f"\n{display.table(columns)}\n",
            "Each column shows mean (standard deviation).",
            display.nearby_scores(self.scores, self.n_components),
        ]
        coarse = np.flatnonzero((self.prior.blur > variances / 10).any(0))
        if steps := ", ".join(f"{names[j]} to {self.prior.resolution[j]:.3g}" for j in coarse):
            lines.append(f"Rounding widens some components: {steps}. See Prior.resolution.")
        if empty := self.n_components - self.n_active:
            lines.append(f"Not shown: {counted(empty, 'empty component')}.")
        if hidden := n_columns - len(names[:max_columns]):
            lines.append(f"Not shown: {counted(hidden, 'more column')}; see describe().")
        return "\n".join(filter(None, lines))

    def __repr__(self) -> str:
        return self.describe(_PRINTED_COLUMNS)

    @cached_property
    def _clusters(self) -> Clusters:
        return find_clusters(self.posterior, self.counts)

    def _by_row(
        self,
        x: Any,
        logits_of: Callable[[np.ndarray], np.ndarray],
        finish: Callable[[np.ndarray], np.ndarray],
    ) -> np.ndarray:
        values = matching_table(self, x).values
        results = []
        for rows in row_slices(len(values), self.posterior.components.mean.size):
            with np.errstate(over="ignore", invalid="ignore"):
                logits = logits_of(np.array(values[rows].T, dtype=np.float64, order="C"))
            if not (usable := np.isfinite(logits.max(0))).all():
                raise ValueError(
                    f"row {rows.start + usable.argmin()} of x is so far from every component "
                    "that its squared distance is beyond floating point"
                )
            results.append(finish(logits))
        return np.concatenate(results)


def matching_table(fit: Fit, x: Any) -> Table:
    """Check `x`, and put its columns in the fit's order."""
    return as_table(x, fit.columns, fit.posterior.components.columns)


def _softmax(logits: np.ndarray) -> np.ndarray:
    shares = np.exp(logits - logits.max(0))
    return np.asarray(shares / shares.sum(0)).T


def _log_sum_exp(logits: np.ndarray) -> np.ndarray:
    top = logits.max(0)  # SciPy's logsumexp takes several times as long.
    return np.asarray(top + np.log(np.exp(logits - top).sum(0)))


def _read_only(array: Any) -> Any:
    copy = np.array(array)
    copy.flags.writeable = False
    return copy[()]
