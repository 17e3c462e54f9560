"""The linear-response correction (Giordano, Broderick and Jordan, 2015).

Mean-field VB holds the assignments fixed, and so ignores how uncertain their summary s is. Given
the parameters, s has covariance G. A change in s moves the logits' coefficients by V, which moves s
again. Summing those echoes gives s the covariance (I - G V)^-1 G. Drawing s from that, and then the
parameters from q given s, has the linear-response covariance, and cannot leave their supports.
"""

from __future__ import annotations

from dataclasses import fields, replace

import numpy as np

from vgmm_numpyro.arrays import Array
from vgmm_numpyro.data.source import Source
from vgmm_numpyro.errors import InputError
from vgmm_numpyro.families.group_means import GroupMeans
from vgmm_numpyro.families.linalg import diagonal, lower_inverse
from vgmm_numpyro.families.quadratic import Quadratic
from vgmm_numpyro.inference.statistics import Statistics
from vgmm_numpyro.mixture.belief import Belief
from vgmm_numpyro.mixture.summary import Summary

MOST_STATISTICS = 3000
_STEP = 1e-4
# A flat direction, as between two copies of one component, would otherwise echo without end.
_STRONGEST_ECHO = 0.999
_MOST_NUDGED_CELLS = 2**26


class TooLarge(InputError):
    """The fit has too many statistics for linear response."""


def responding(
    source: Source,
    prior: Belief,
    posterior: Belief,
    summary: Summary,
    count: int,
    rng: np.random.Generator,
) -> Belief:
    """`count` posteriors, each for a plausible summary. Empty components have nothing to vary."""
    stats = Statistics.of(source, posterior.log_rho(), summary)
    white, size = stats.log_rho, len(stats.owners)
    if size > MOST_STATISTICS or size * np.size(summary.group_mean) > _MOST_NUDGED_CELLS:
        raise TooLarge(
            f"linear response is limited to {MOST_STATISTICS:,} statistics, or fewer among "
            f'thousands of groups, and this fit has {size:,}; pass uncertainty="mean_field"'
        )
    steps = _STEP * stats.counts(summary)[:, None]
    above, below = (prior.updated(stats.nudged(summary, sign * steps)) for sign in (1, -1))
    response = (stats.coefficients(above) - stats.coefficients(below)) / (2 * steps)

    variances, axes = np.linalg.eigh(stats.covariance(source, rng))
    root = axes * np.sqrt(np.maximum(variances, 0))
    echoes, axes = np.linalg.eigh(root.T @ (response + response.T) @ root / 2)
    root = root @ axes / np.sqrt(1 - np.minimum(echoes, _STRONGEST_ECHO))
    changes = rng.standard_normal((count, size)) @ (root / (2 * steps)).T
    moves = (
        np.tensordot(changes, a - b, 1)
        for a, b in zip(_unconstrained(above, white), _unconstrained(below, white), strict=True)
    )
    return _constrained(
        [at + move for at, move in zip(_unconstrained(posterior, white), moves, strict=True)],
        posterior,
        white,
    )


def _unconstrained(belief: Belief, white: Quadratic) -> list[Array]:
    """Coordinates in which any change leaves a valid belief. `_constrained` is the inverse."""
    part = belief.components
    root = lower_inverse(white.root) @ part.precision_root
    weights = [getattr(belief.weights, field.name) for field in fields(belief.weights)]
    positive = [part.mean_precision, part.spare_dof, diagonal(root), *weights]
    own = belief.group_means
    by_group = [] if own is None else [own.offset, own.own, np.log(own.precision)]
    return [part.mean, np.tril(root, -1), *map(np.log, positive), *by_group]


def _constrained(free: list[Array], like: Belief, white: Quadratic) -> Belief:
    mean, lower, *logs = free
    means = None
    if like.group_means is not None:
        *logs, offset, own, log_precision = logs
        means = GroupMeans(offset, np.exp(log_precision), own)
    mean_precision, spare, widths, *weights = map(np.exp, logs)
    part = like.components
    dof = spare + part.structure.block(part.columns) - 1
    root = white.root @ (lower + widths[..., None] * np.eye(part.columns))
    scale = root @ root.mT / dof[..., None, None]
    components = replace(part, mean=mean, mean_precision=mean_precision, dof=dof, scale=scale)
    return Belief(type(like.weights)(*weights), components, means)
