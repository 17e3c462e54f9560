"""A mixture of Poisson counts, as a family of your own.

The search over K, the cross-check and the ArviZ export then come with it.
"""

import arviz as az
import numpy as np
from numpyro import distributions as dist

import vgmm_numpyro as vg


class Poisson(vg.Family):
    """Each column's count is Poisson(rate), and rate ~ Gamma(a, b). `hyper` is (a, b).

    ln p(x | rate) = x ln(rate) - rate - ln x!
    """

    site = "rate"

    def default_prior(self, x):
        """An exponential distribution, whose mean is the column's."""
        typical = np.nanmean(x, axis=0) + 0.5
        return np.stack([np.ones_like(typical), 1 / typical], axis=-1)

    def statistics(self, x):
        xp = vg.namespace(x)
        return xp.stack([x, xp.ones_like(x)], axis=-1)

    def log_base(self, x):
        is_count = (x >= 0) & (x % 1 == 0)
        return vg.namespace(x).where(is_count, -vg.special(x).gammaln(x + 1), -np.inf)

    def natural(self, rate):
        return np.stack([np.log(rate), -rate], axis=-1)

    def log_normaliser(self, hyper):
        a, b = hyper[..., 0], hyper[..., 1]
        return vg.special(a).gammaln(a) - a * vg.namespace(b).log(b)

    def expected_natural(self, hyper):
        a, b, xp = hyper[..., 0], hyper[..., 1], vg.namespace(hyper)
        return xp.stack([vg.special(a).digamma(a) - xp.log(b), -a / b], axis=-1)

    def prior(self, hyper):
        return dist.Gamma(hyper[..., 0], hyper[..., 1])

    def likelihood(self, rate):
        return dist.Poisson(rate)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    rates = np.array([[1, 12], [9, 2], [20, 25]])
    counts = rng.poisson(rates[rng.choice(3, 900, p=[0.5, 0.3, 0.2])])

    fit = vg.fit(counts, family=Poisson())
    print(fit, vg.cross_check(fit, counts), sep="\n\n")
    print(az.summary(vg.to_arviz(fit, counts), var_names=["weights", "rate"], kind="stats"))
