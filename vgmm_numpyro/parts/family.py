"""`vg.Family`: what users write to get a mixture of their own components."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from vgmm_numpyro.support.arrays import Array, namespace


class Family(ABC):
    """An exponential family with a conjugate prior, to make a mixture of.

    A cell x has ln p(x | theta) = natural(theta) . statistics(x) + log_base(x), and theta has
    ln p(theta) = natural(theta) . hyper - log_normaliser(hyper), up to a term in theta alone. So
    the posterior's `hyper` is the prior's plus the sum of the statistics.

    Each method must allow any leading axes. `default_prior` and `natural` get NumPy arrays, and
    the others get NumPy's or JAX's: see `vg.namespace` and `vg.special`.

    Attributes:
        site: The name of theta in NumPyro and ArviZ.
        by_column: Whether each column has a theta of its own. If not, x is a whole row.
    """

    site: str = "parameter"
    by_column: bool = True

    @abstractmethod
    def default_prior(self, x: np.ndarray) -> Array:
        """`hyper` for some (N, D) rows with NaN in their gaps: (S,), or (D, S) by column."""

    @abstractmethod
    def statistics(self, x: Array) -> Array:
        """The S sufficient statistics, along a new last axis."""

    @abstractmethod
    def log_base(self, x: Array) -> Array:
        """The term of ln p(x | theta) that is free of theta. It is -inf where x cannot be."""

    @abstractmethod
    def natural(self, theta: Array) -> Array:
        """The S natural parameters, along a new last axis."""

    @abstractmethod
    def log_normaliser(self, hyper: Array) -> Array: ...

    @abstractmethod
    def expected_natural(self, hyper: Array) -> Array:
        """The mean of `natural(theta)`, which is the gradient of `log_normaliser`."""

    @abstractmethod
    def prior(self, hyper: Array) -> Any:
        """The NumPyro distribution of theta."""

    @abstractmethod
    def likelihood(self, theta: Array) -> Any:
        """The NumPyro distribution of x."""

    def unconstrained(self, hyper: Array) -> Array:
        """`hyper` in coordinates without limits. The default suits entries that are positive."""
        return namespace(hyper).log(hyper)

    def constrained(self, free: Array) -> Array:
        return namespace(free).exp(free)
