"""Prove a fit against NumPyro's own ELBO.

Let q+ be the next update from the fit's responsibilities r. Since q+ is proportional to
exp E_r[ln p], every draw theta of the guide satisfies, converged or not,

    NumPyro's ELBO at theta + ln q(theta) - ln q+(theta) = ELBO(q, r) + KL(q | q+).

The left side is constant only if each update is right, and equals the right only if the bound is.

A softmax's normaliser is not conjugate, so q+ has only its expansion. What it has beyond that at
theta joins the right side. The mean of that under q is the bound's slack, which is never negative.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Unpack

import numpy as np

from vgmm_numpyro.api.fit import Fit
from vgmm_numpyro.data.extras import Extras
from vgmm_numpyro.data.table import ERRORS, Table
from vgmm_numpyro.diagnostics.scaled import ScaledFit, scaled_fit
from vgmm_numpyro.distributions.covariance import FORMS
from vgmm_numpyro.inference.optimise.driver import Stopping
from vgmm_numpyro.parts.components.gaussian.components import GaussianComponents
from vgmm_numpyro.parts.components.gaussian.expansion import ACCURACY
from vgmm_numpyro.parts.components.gaussian.kernels import expansion_error
from vgmm_numpyro.parts.components.product import Product
from vgmm_numpyro.parts.draws import Draws
from vgmm_numpyro.parts.gate import Gate
from vgmm_numpyro.parts.model import Model
from vgmm_numpyro.ppl.bound import elbo_draws
from vgmm_numpyro.support.linalg import EPS, diagonal
from vgmm_numpyro.support.values import copies, flattened, map_arrays

_DRAWS = 4
_BLOCK_CELLS = 2**21  # N * K * D in one call of NumPyro's ELBO
_MOST_ROUNDING = 0.1
_SLACK_WORK, _SLACK_DRAWS, _ERRORS = 2e7, (50, 2000), 5
_INCONCLUSIVE = (
    "nothing can be proved, as a huge outlier, offset or collinearity lets rounding move the bound"
)


@dataclass(frozen=True)
class CrossCheck:
    """The verdict of `cross_check`.

    Attributes:
        closed_form: `fit.elbo`.
        numpyro: The same bound from NumPyro's `TraceEnum_ELBO`, averaged over draws.
        spread: The standard deviation of those draws. It is zero but for rounding.
        remaining_gain: KL(q | q+), what one more update would add to the bound.
        failures: Why the check failed, if it did.
        slack: How far the closed form lies below the exact ELBO, by simulation. It is part of
            `numpyro`, and is 0 unless there are weight covariates.
        slack_error: The standard error of that.
    """

    closed_form: float
    numpyro: float
    spread: float
    remaining_gain: float
    failures: tuple[str, ...]
    slack: float = 0.0
    slack_error: float = 0.0

    @property
    def passed(self) -> bool:
        return not self.failures

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        lines = [
            f"Cross-check {'passed' if self.passed else 'FAILED'}",
            f"  closed-form ELBO  {self.closed_form:.6f}",
            f"  NumPyro's ELBO    {self.numpyro:.6f}  (spread over draws {self.spread:.1e})",
        ]
        if self.slack_error:
            lines.append(f"  softmax's slack   {self.slack:.2g}  (error {self.slack_error:.1g})")
        return "\n".join(lines + [f"  {failure}" for failure in self.failures])


def cross_check(
    fit: Fit,
    x: Any,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    labels: Any = None,
    **extras: Unpack[Extras],
) -> CrossCheck:
    """Check that `fit` is an optimum of NumPyro's ELBO, on the rows that it saw."""
    scaled = scaled_fit(fit, x, sample_weight, groups, labels, **extras)
    table, prior, posterior = scaled.table, scaled.prior, scaled.posterior
    n_rows, updated = table.count, scaled.model.updated(scaled.summary)
    recomputed = scaled.elbo
    gain = float(posterior.kl(updated))

    blocks = _blocks(table, fit.n_components, FORMS[prior.covariance].correlated)
    thetas = _draws_from(posterior)
    elbos, log_ratios = elbo_draws(blocks, prior, posterior, updated, thetas)
    draws = elbos + log_ratios - gain + table.gather_log_jacobian()
    draws -= _beyond_expansion(thetas.gate, scaled)
    slack, error = _slack(scaled)

    rounding = _rounding(posterior, n_rows, recomputed, "float64")
    storage = _storage_loss(fit.posterior)
    drift = _rounding(posterior, n_rows, recomputed, fit.dtype)
    drift += storage + 2 * (abs(gain) * storage) ** 0.5
    noise = storage + n_rows * ACCURACY[fit.dtype] ** 2
    allowed = (Stopping(fit.tol).enough(n_rows) ** 0.5 + noise**0.5) ** 2 + rounding
    tests = [
        (_INCONCLUSIVE, rounding + storage, _MOST_ROUNDING + 1e-6 * n_rows),
        ("NumPyro's draws and the closed form differ", np.abs(draws - recomputed).max(), rounding),
        ("fit.elbo is not this posterior's bound on these rows", abs(fit.elbo - recomputed), drift),
        ("the fit has not converged: an update would raise its bound", gain, allowed),
        ("the softmax's bound lies above the exact ELBO", -slack, _ERRORS * error + rounding),
    ]
    failures = tuple(
        f"{fault}, by {size:.3g} where {limit:.3g} is allowed"
        for fault, size, limit in tests
        if not size <= limit
    )
    if not scaled.same_rows:
        failures = ("the rows' number or weight is not the fit's", *failures)
    exact = float(draws.mean()) + slack
    return CrossCheck(fit.elbo, exact, float(draws.std()), gain, failures, slack, error)


def _beyond_expansion(gate: Gate | None, scaled: ScaledFit) -> Any:
    """What the rows' log weights have, under each draw, that their expansion lacks."""
    if gate is None:
        return 0.0
    return gate.normaliser_by(scaled.summary.expansion) - gate.normaliser(scaled.table)[0]


def _slack(scaled: ScaledFit) -> tuple[float, float]:
    """With its standard error. Draws come in mirrored pairs, in which the cubic term cancels."""
    weights, rng, pairs = scaled.posterior.weights, np.random.default_rng(0), []
    if (centre := weights.gate()) is None:
        return 0.0, 0.0
    work = scaled.table.n_rows * len(scaled.summary.count)
    for batch in scaled.summary.batches(int(np.clip(_SLACK_WORK / work, *_SLACK_DRAWS))):
        _, drawn = copies(weights, batch.stop - batch.start).sample(rng)
        pairs.append(sum(_beyond_expansion(g, scaled) for g in (drawn, centre.mirrored(drawn))) / 2)
    each = np.concatenate(pairs)
    return float(each.mean()), float(each.std(ddof=1) / len(each) ** 0.5)


def _draws_from(posterior: Model) -> Draws:
    """The identity holds at any theta, so avoid the precisions that round to singular."""
    if isinstance(part := posterior.components.measured, GaussianComponents):
        firmer: Any = replace(part, dof=part.dof + np.maximum(2 - part.spare_dof, 0))
        firmer = Product(firmer, own) if (own := posterior.components.categories) else firmer
        posterior = replace(posterior, components=firmer)
    return Draws.one_from_each(copies(posterior, _DRAWS), np.random.default_rng(0))


def _blocks(table: Table, size: int, correlated: bool) -> Iterator[Table]:
    """The rows in even parts, which have at most two shapes to compile."""
    n_rows, columns = table.values.shape
    cells = n_rows * columns * size
    if correlated or ERRORS in table.extras:
        by_matrix = table.has_gaps or ERRORS in table.extras
        # A lone component is not enumerated, so each row then takes a copy of its precision.
        cells *= columns ** ((size == 1) + by_matrix)
    cells += n_rows * len(table.levels)
    parts = min(-(-cells // _BLOCK_CELLS), n_rows)
    return (table.picked(slice(*ends)) for ends in pairwise(np.arange(parts + 1) * n_rows // parts))


def _rounding(posterior: Model, n_rows: float, elbo: float, dtype: str) -> float:
    """How far rounding in `dtype` can move the bound."""
    part, in_pass, cancelled = posterior.components.measured, 0.0, 0.0
    if isinstance(part, GaussianComponents):
        conditioning = (diagonal(part.scale) * diagonal(part.inverse_scale)).sum(-1)
        # Terms of this size cancel in the densities, and each factorisation loses `conditioning`.
        size = part.form.block_size(part.columns)
        cancelled = size * part.dof * (conditioning + part.columns * np.log1p(part.dof))
        if own := posterior.group_means:  # Each group's rows are measured from the shared mean.
            white = own.offset @ part.precision_root
            cancelled += part.columns * part.dof * (white * white).sum(-1).max(-1)
        in_pass = min(expansion_error(part.gaussian_density(), dtype), ACCURACY[dtype])
        part = None
    for other in filter(None, (part, posterior.components.categories)):
        # A normaliser is about as large as its arguments times their logarithms.
        sizes = (_log_gamma_size(np.abs(a).sum()) for a in flattened(other, "").values())
        cancelled = np.sum(cancelled) + sum(sizes)
    magnitude = (
        np.sum(cancelled)
        + _log_gamma_size(max(posterior.weights.concentration.sum(), n_rows))
        + abs(elbo)
    )
    return float(1e-8 + 64 * EPS * magnitude + 4 * n_rows * in_pass)


def _log_gamma_size(count: float) -> float:
    return float(count * np.log1p(count))


def _storage_loss(posterior: Model) -> float:
    """The KL that storing the means in the user's units can cost, as it does near 1e12."""
    if not isinstance(part := posterior.components.measured, GaussianComponents):
        return 0.0
    white = (EPS * np.abs(part.mean))[:, None, :] @ map_arrays(np.abs, part.precision_root)
    return float(part.mean_precision @ (white * white).sum((-2, -1))) / 2
