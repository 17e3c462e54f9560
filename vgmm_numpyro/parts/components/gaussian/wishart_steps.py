"""Steps in W_0 and nu_0 up the log evidence of a summary, plus `log_hyperprior`.

Both go by what each component keeps of its prior: W_k, in coordinates where W_0 is I.
"""

from __future__ import annotations

import numpy as np
from scipy.special import digamma

from vgmm_numpyro.distributions.covariance import summed_over_components
from vgmm_numpyro.distributions.gauss_wishart import GaussWishart
from vgmm_numpyro.support.arrays import Array, Float
from vgmm_numpyro.support.linalg import diagonal, log_det, lower_inverse, row_squares, safe_cholesky

_FEWEST_SPARE_DOF, _MOST_SPARE_DOF = 2.0, 1e7
_LONGEST_STEP = 2.0


def better_scale(prior: GaussWishart, count: Array, scatter: Array, correlations: bool) -> Array:
    """Go by a lower bound that touches the objective at the current C = W_0^-1 / nu_0.

    In coordinates where that C is I, the bound is -tr(down C) / 2 - tr(up C^-1) / 2. It is at least
    twice as curved as the objective. So the step goes twice as far as its top, to where it is back
    at its starting value (Fevotte and Idier, 2011). For one component, that is the optimum.
    """
    root, inverse_root, identity = prior.scale_root, prior.inverse_scale_root, prior.identity
    dof = prior.dof[..., None, None]
    relative = lower_inverse(safe_cholesky(prior.inverse_scale + scatter)) @ inverse_root.mT
    kept = relative.mT @ relative
    down = summed_over_components(kept * count[..., None, None])
    down += inverse_root @ inverse_root.mT / dof
    up = summed_over_components(identity - kept) * dof + identity
    if not correlations:
        return (root * (diagonal(down) / diagonal(up))[..., None, :]) @ root.mT

    down += prior.columns * identity
    up += prior.columns * root.mT @ (root / diagonal(prior.scale)[..., None])
    up_root = safe_cholesky(up)
    values, vectors = np.linalg.eigh(up_root.mT @ down @ up_root)
    half = lower_inverse(up_root).mT @ (vectors * values[..., None, :] ** 0.25)
    new_root = root @ half @ half.mT
    return new_root @ new_root.mT


def dof_step(
    prior: GaussWishart, posterior: GaussWishart, scale_follows: bool
) -> tuple[Float[Array, "*batch 1"], Array | None]:
    """A step in ln(nu_0 - D + 1), and how ln C should lean with ln nu_0, if it is to follow.

    Twice the slope in nu_0 is `saving - misfit`: what more pooling saves in parameters, less what
    it loses in fit. Each is nearly a power of nu_0, so Newton's method on the logarithm of their
    ratio crosses in a few steps the long plateau on which the objective is not even concave.

    With psi_D the multivariate digamma function and X_k = E[Lambda_k] over the prior's E[Lambda]:

        saving = sum_k psi_D(nu_k / 2) - psi_D(nu_0 / 2) - D ln(nu_k / nu_0)
        misfit = sum_k (tr X_k - D - ln det X_k) + 2 / (nu_0 - D + 1)

    The last term is the hyperprior's. If W_0 is held, X_k is W_k over W_0, and the terms in
    D and tr X_k drop out.
    """
    columns, dof, spare = prior.columns, prior.dof, prior.spare_dof
    after = posterior.dof  # Tied components each repeat the one Wishart, as isotropic columns do.
    cost = 2 * prior.form.copies(columns) * (after.shape[-1] if prior.form.tied else 1) / spare
    both = np.concatenate([dof, after], axis=-1)
    first, second = (prior.over_blocks(f, both) for f in (digamma, _about_half_trigamma))
    saving, saving_slope = first[..., 1:] - first[..., :1], second[..., 1:] - second[..., :1]
    relative, lean = prior.inverse_scale_root @ posterior.scale_root, None
    misfit, misfit_slope = -log_det(relative), -cost / spare
    if scale_follows:
        # E[Lambda] is held, so the misfit is Stein's loss of each posterior's against the prior's.
        ratio, trace = after / dof, row_squares(relative).sum(-1)
        square, common = row_squares(relative @ relative.mT).sum(-1), columns * np.log(ratio)
        saving, saving_slope = saving - common, saving_slope + columns * (1 / dof - 1 / after)
        misfit += (excess := ratio * trace - columns) - common
        misfit_slope -= _total((ratio * (ratio * square - trace) - excess) / after)
        # Then the size of C moves along the ridge of the objective, where it is less curved.
        mixed = _total(excess + trace - ratio * square)
        lean = -mixed * dof / (_total(after * (trace - square)) + cost * spare)
        misfit_slope += mixed * lean / dof
    saving, misfit = np.maximum(_total(saving), 1e-3 * cost), np.maximum(_total(misfit), 0) + cost
    gap = np.log(saving / misfit)
    closing = spare * (misfit_slope / misfit - _total(saving_slope) / saving)
    aim = spare * np.exp(gap / np.maximum(closing, np.abs(gap) / _LONGEST_STEP + 1e-9))
    return np.log(np.minimum(np.maximum(aim, _FEWEST_SPARE_DOF), _MOST_SPARE_DOF) / spare), lean


def moved(prior: GaussWishart, lean: Array | None, step: Array) -> tuple[Array, Array]:
    """nu_0 after a `dof_step`, and how many times as large W_0^-1 is then."""
    dof = prior.dof + prior.spare_dof * np.expm1(step)
    if lean is None:
        return dof, np.ones_like(dof)
    # ln C follows the ridge linearly in 1 / nu_0. That holds only nearby, so tanh limits it.
    return dof, dof / prior.dof * np.exp(np.tanh(lean * (1 - prior.dof / dof)))


def _total(by_component: Float[Array, "*batch K"]) -> Float[Array, "*batch 1"]:
    return np.add.reduce(by_component, -1, keepdims=True)


def _about_half_trigamma(x: Array) -> Array:
    """It only sets the length of a step, and SciPy's takes ten times as long."""
    return (1 / 2 + (1 / 4 + 1 / 12 / x) / x) / x
