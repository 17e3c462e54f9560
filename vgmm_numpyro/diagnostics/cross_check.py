"""Prove a fit against NumPyro's own ELBO.

Let q+ be the next update from the fit's responsibilities r. Since q+ is proportional to
exp E_r[ln p], every draw theta of the guide satisfies, converged or not,

    NumPyro's ELBO at theta + ln q(theta) - ln q+(theta) = ELBO(q, r) + KL(q | q+).

The left side is constant only if each update is right, and equals the right only if the bound is.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from vgmm_numpyro.data.table import Table
from vgmm_numpyro.data.units import Units
from vgmm_numpyro.families.linalg import diagonal
from vgmm_numpyro.inference.ascent import allowed_gain
from vgmm_numpyro.inference.backend import hold_rows
from vgmm_numpyro.inference.kernels import ACCURACY, expansion_error
from vgmm_numpyro.mixture.belief import Belief
from vgmm_numpyro.mixture.prior import Prior
from vgmm_numpyro.ppl.bound import elbo_draws
from vgmm_numpyro.result import Fit, matching_table

_DRAWS = 4
_BLOCK_CELLS = 2**21  # N * K * D in one call of NumPyro's ELBO
_EPS = float(np.finfo(np.float64).eps)


@dataclass(frozen=True)
class CrossCheck:
    """The verdict of `cross_check`.

    Attributes:
        closed_form: `fit.elbo`.
        numpyro: The same bound from NumPyro's `TraceEnum_ELBO`, averaged over draws.
        spread: The standard deviation of those draws. It is zero but for rounding.
        remaining_gain: KL(q | q+), what one more update would add to the bound.
        failures: Why the check failed, if it did.
    """

    closed_form: float
    numpyro: float
    spread: float
    remaining_gain: float
    failures: tuple[str, ...]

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
        return "\n".join(lines + [f"  {failure}" for failure in self.failures])


def cross_check(fit: Fit, x: Any) -> CrossCheck:
    """Check that `fit` is an optimum of NumPyro's ELBO on the rows `x` that it was fitted to."""
    if not isinstance(fit, Fit):
        raise TypeError(f"cross_check takes a Fit and then its rows, not {type(fit).__name__}")
    table = matching_table(fit, x)
    units = Units.of(table)
    prior, posterior = units.inward(fit.prior.belief()), units.inward(fit.posterior)
    with hold_rows(table, units, fit.n_components, "float64") as rows:
        summary, evidence = rows.sweep(posterior.log_rho())
    updated = prior.updated(summary)
    jacobian = rows.count * units.log_jacobian
    recomputed = float(evidence - posterior.kl(prior)) + jacobian
    gain = float(posterior.kl(updated))

    blocks = (units.scaled(part).T for part in _parts(table, fit.n_components))
    elbos, log_ratios = elbo_draws(blocks, Prior.of(prior), posterior, updated, _DRAWS)
    draws = elbos + log_ratios - gain + jacobian

    rounding = _rounding(posterior, rows.count, recomputed, "float64")
    storage = _storage_loss(fit.posterior)
    drift = _rounding(posterior, rows.count, recomputed, fit.dtype)
    drift += storage + 2 * (abs(gain) * storage) ** 0.5
    allowed = (allowed_gain(fit.tol, rows.count) ** 0.5 + storage**0.5) ** 2 + rounding
    tests = [
        ("NumPyro's draws and the closed form differ", np.abs(draws - recomputed).max(), rounding),
        ("fit.elbo is not this posterior's bound on these rows", abs(fit.elbo - recomputed), drift),
        ("the fit has not converged: an update would raise its bound", gain, allowed),
    ]
    failures = tuple(
        f"{fault}, by {size:.3g} where {limit:.3g} is allowed"
        for fault, size, limit in tests
        if not size <= limit
    )
    return CrossCheck(fit.elbo, float(draws.mean()), float(draws.std()), gain, failures)


def _parts(table: Table, components: int) -> list[np.ndarray]:
    """Even parts, which have at most two shapes to compile."""
    # A lone component is not enumerated, so each row then takes a copy of its precision.
    copies = components if components > 1 else table.values.shape[1]
    wanted = -(-table.values.size * copies // _BLOCK_CELLS)
    return np.array_split(table.values, min(wanted, len(table.values)))


def _rounding(posterior: Belief, n_rows: float, elbo: float, dtype: str) -> float:
    """How far rounding in `dtype` can move the bound."""
    part = posterior.components
    conditioning = (diagonal(part.scale) * diagonal(part.inverse_scale)).sum(-1)
    # Terms of this size cancel in the densities, and each factorisation loses `conditioning`.
    cancelled = part.dof * (conditioning + part.columns * np.log1p(part.dof))
    weights = posterior.weights.concentration.sum()
    magnitude = part.columns * cancelled.sum() + weights * np.log1p(weights) + abs(elbo)
    in_pass = min(expansion_error(posterior.log_rho(), dtype), ACCURACY[dtype])
    return float(1e-8 + 64 * _EPS * magnitude + 4 * n_rows * in_pass)


def _storage_loss(posterior: Belief) -> float:
    """The KL that storing the means in the user's units can cost, as it does near 1e12."""
    part = posterior.components
    white = (_EPS * np.abs(part.mean))[:, None, :] @ np.abs(part.precision_root)
    return float(part.mean_precision @ (white * white).sum((-2, -1))) / 2
