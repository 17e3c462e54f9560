"""The linear-response correction (Giordano, Broderick and Jordan, 2015).

Mean-field VB holds the assignments fixed, and so ignores how uncertain their summary s is. Given
the parameters, s has covariance G. A change in s moves the logits' coefficients by V, which moves s
again. Summing those echoes gives s the covariance (I - G V)^-1 G. Drawing s from that, and then the
parameters from q given s, has the linear-response covariance, and cannot leave their supports.
"""

from __future__ import annotations

from dataclasses import fields, replace

import numpy as np
from jaxtyping import Float
from scipy.special import softmax

from vgmm_numpyro.arrays import Array
from vgmm_numpyro.data.source import Source
from vgmm_numpyro.data.table import row_slices
from vgmm_numpyro.families.linalg import diagonal, lower_inverse
from vgmm_numpyro.families.quadratic import Quadratic
from vgmm_numpyro.inference.kernels import Expanded, pair_indices
from vgmm_numpyro.mixture.belief import Belief
from vgmm_numpyro.mixture.summary import Summary, active

MOST_STATISTICS = 3000
_STEP = 1e-4
# A flat direction, as between two copies of one component, would otherwise echo without end.
_STRONGEST_ECHO = 0.999


class TooLarge(ValueError):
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
    alive, columns = active(summary.count), posterior.components.columns
    size = len(alive) * (columns + 1) * (columns + 2) // 2
    if size > MOST_STATISTICS:
        raise TooLarge(
            f"linear response is limited to K (D + 1)(D + 2) / 2 = {MOST_STATISTICS:,} statistics, "
            f'and this fit has {size:,}; pass uncertainty="mean_field"'
        )
    # Each component's statistics are taken where it is white, which keeps all of this well scaled.
    white = posterior.log_rho()
    steps = np.repeat(_STEP * summary.count[alive], size // len(alive))[:, None]
    above, below = (prior.updated(_nudged(summary, white, alive, sign * steps)) for sign in (1, -1))
    response = (_coefficients(above, white, alive) - _coefficients(below, white, alive)) / (
        2 * steps
    )

    variances, axes = np.linalg.eigh(_summary_covariance(source, white, alive))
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


def _summary_covariance(source: Source, white: Quadratic, alive: np.ndarray) -> Array:
    """G: the covariance of the components' moments over the assignments."""
    first, second, _ = pair_indices(len(source.blur) + 1)
    size, log_rho = len(alive) * len(first), white.blurred(source.blur)
    total = np.zeros((size, size))
    for index in row_slices(len(source.table.values), max(size // 8, 1)):
        z, weight = source.part(index)
        r = softmax(log_rho(z), axis=0)[alive, None]
        rows = white.root[alive].mT @ (z - white.centre[alive, :, None])
        rows = np.concatenate([np.ones_like(rows[:, :1]), rows], axis=1)
        pairs = rows[:, first] * rows[:, second] * np.sqrt(weight)
        # A row is in one component at a time: r (1 - r) within each, and -r r' between them.
        shared, own = (pairs * r).reshape(size, -1), (pairs * (r * (1 - r))) @ pairs.mT
        between = (shared @ shared.T).reshape(len(alive), len(first), len(alive), len(first))
        between[np.arange(len(alive)), :, np.arange(len(alive))] = -own
        total -= between.reshape(size, size)
    return total


def _nudged(summary: Summary, white: Quadratic, alive: np.ndarray, steps: Array) -> Summary:
    """A batch of summaries, each with one moment of one component moved by its step."""
    components, columns = summary.mean.shape
    nudges = np.zeros((len(steps), components, len(steps) // len(alive)))
    nudges[:, alive] = np.diag(steps[:, 0]).reshape(len(steps), len(alive), -1)
    lift = np.zeros((components, columns + 1, columns + 1))
    lift[:, 0, 0], lift[:, 1:, 1:] = 1, lower_inverse(white.root)
    lift[:, 0, 1:] = white.centre - summary.mean
    moments = lift.mT @ nudges[..., pair_indices(columns + 1)[2]] @ lift
    moments[..., 0, 0] += summary.count
    moments[..., 1:, 1:] += summary.scatter
    return Summary.from_moments(moments, summary.mean, summary.entropy)


def _coefficients(beliefs: Belief, white: Quadratic, alive: np.ndarray) -> Float[Array, "S S"]:
    """The coefficients of ln rho on each component's white moments."""
    log_rho = beliefs.log_rho()
    centre = ((log_rho.centre - white.centre)[..., None, :] @ white.root)[..., 0, :]
    relative = Quadratic(log_rho.peak, centre, lower_inverse(white.root) @ log_rho.root)
    return Expanded.of(relative).coefficients[:, alive].reshape(len(centre), -1)


def _unconstrained(belief: Belief, white: Quadratic) -> list[Array]:
    """Coordinates in which any change leaves a valid belief. `_constrained` is the inverse."""
    part = belief.components
    root = lower_inverse(white.root) @ part.precision_root
    weights = [getattr(belief.weights, field.name) for field in fields(belief.weights)]
    positive = [part.mean_precision, part.spare_dof, diagonal(root), *weights]
    return [part.mean, np.tril(root, -1), *map(np.log, positive)]


def _constrained(free: list[Array], like: Belief, white: Quadratic) -> Belief:
    mean, lower, *logs = free
    mean_precision, spare, widths, *weights = map(np.exp, logs)
    part = like.components
    dof = spare + part.structure.block(part.columns) - 1
    root = white.root @ (lower + widths[..., None] * np.eye(part.columns))
    scale = root @ root.mT / dof[..., None, None]
    components = replace(part, mean=mean, mean_precision=mean_precision, dof=dof, scale=scale)
    return Belief(type(like.weights)(*weights), components)
