"""Draws of the summary from N(s, (I - G V)^-1 G), and the posteriors that they give."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
from numpy.polynomial import Chebyshev
from scipy.sparse.linalg import LinearOperator, eigs

from vgmm_numpyro.inference.linear_response.doubt import Doubt
from vgmm_numpyro.inference.linear_response.response import Response
from vgmm_numpyro.parts.model import Model
from vgmm_numpyro.support.arrays import Array, Float

MOST_DENSE = 1000
"""Up to so many statistics, forming G and V takes fewer products than the draws would."""
# A flat direction, as between two copies of one component, would otherwise echo without end.
_STRONGEST_ECHO = 0.999
_CELLS_AT_A_TIME = 2**22
_ECHO_ERROR, _SERIES_ERROR, _MOST_TERMS = 1e-3, 0.01, 200

Changes = Callable[[int], Array]
"""So many draws of the change in s, (B, S)."""


def responding(response: Response, count: int, rng: np.random.Generator) -> Iterator[Model]:
    """So many posteriors, in batches, each for a plausible summary."""
    doubt = Doubt(response, rng)
    draw = (_by_matrices if response.size <= MOST_DENSE else _by_series)(response, doubt, rng)
    at_a_time = max(_CELLS_AT_A_TIME // response.size, 1)
    for start in range(0, count, at_a_time):
        changes = draw(min(at_a_time, count - start))
        yield from (response.posteriors(changes[b]) for b in response.summary.batches(len(changes)))


def _by_matrices(response: Response, doubt: Doubt, rng: np.random.Generator) -> Changes:
    covariance, slopes = (each.times(np.eye(response.size)) for each in (doubt, response))
    variances, axes = np.linalg.eigh(covariance)
    root = axes * np.sqrt(np.maximum(variances, 0))
    echoes, axes = np.linalg.eigh(root.T @ (slopes + slopes.T) @ root / 2)
    root = root @ axes / np.sqrt(1 - np.minimum(echoes, _STRONGEST_ECHO))
    return lambda count: rng.standard_normal((count, response.size)) @ root.T


def _by_series(response: Response, doubt: Doubt, rng: np.random.Generator) -> Changes:
    """(I - G V)^-1/2 times a draw from N(0, G), as a Chebyshev series that needs only products."""

    def echo(changes: Float[Array, "B S"]) -> Float[Array, "B S"]:
        return doubt.times(response.times(changes))

    strongest = _largest_eigenvalue(echo, doubt.draws(1, rng)[0])
    top = min(strongest, _STRONGEST_ECHO)
    terms = Chebyshev.interpolate(lambda x: (1 - x) ** -0.5, _MOST_TERMS, (0, top)).coef
    terms = terms[np.abs(terms[::-1]).cumsum()[::-1] > _SERIES_ERROR]

    def changes(count: int) -> Float[Array, "B S"]:
        before, now = 0.0, doubt.draws(count, rng)
        total = terms[0] * now
        for degree, term in enumerate(terms[1:], 1):
            before, now = now, min(degree, 2) * (echo(now) * (2 / strongest) - now) - before
            total += term * now
        return total

    return changes


def _largest_eigenvalue(times: Callable[[Array], Array], start: Float[Array, " S"]) -> float:
    """A little above it, since the series diverges beyond its range."""
    if not start.any():
        return _ECHO_ERROR
    operator = LinearOperator((len(start),) * 2, lambda v: times(v.reshape(1, -1))[0], dtype=float)
    [value] = eigs(operator, 1, v0=start, ncv=8, tol=_ECHO_ERROR, return_eigenvectors=False)
    return float(abs(value)) + 2 * _ECHO_ERROR
