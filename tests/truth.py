"""Exact quantities, computed from SciPy's densities and none of the package's formulas."""

import itertools

import numpy as np
from scipy import special, stats


def log_evidence_of_one(x, prior):
    """ln p(x) for a single component, as the product of one-row-ahead Student-t densities."""
    mean, beta, dof = prior.mean, prior.mean_precision, prior.dof
    rate, total = np.linalg.inv(prior.scale), 0.0
    for row in x:
        t_dof = dof + 1 - len(row)
        total += stats.multivariate_t(mean, rate * (beta + 1) / (beta * t_dof), t_dof).logpdf(row)
        rate = rate + beta / (beta + 1) * np.outer(row - mean, row - mean)
        mean, beta, dof = (beta * mean + row) / (beta + 1), beta + 1, dof + 1
    return total


def log_joint_of_labels(x, labels, prior):
    alpha = prior.concentration
    counts = np.bincount(labels, minlength=len(alpha))
    orderings = special.gammaln(len(x) + 1) - special.gammaln(counts + 1).sum()
    log_p = stats.dirichlet_multinomial.logpmf(counts, alpha, len(x)) - orderings
    return log_p + sum(log_evidence_of_one(x[labels == k], prior) for k in range(len(alpha)))


def log_evidence(x, prior):
    """ln p(x), summed over every assignment."""
    everyone = itertools.product(range(len(prior.concentration)), repeat=len(x))
    return special.logsumexp([log_joint_of_labels(x, np.array(z), prior) for z in everyone])
