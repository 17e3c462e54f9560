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


def log_evidence_by_size(x, prior, most):
    """ln p(x) for K = 1 to `most`, summed over every assignment, a component at a time."""
    n, alpha = len(x), prior.concentration
    members = (np.arange(2**n)[:, None] >> np.arange(n)) % 2 == 1
    alone = np.array([log_evidence_of_one(x[rows], prior) for rows in members])
    alone += special.gammaln(alpha + members.sum(1)) - special.gammaln(alpha)
    whole, part = np.indices((2**n, 2**n))
    found, so_far = [], alone
    for k in range(1, most + 1):
        found.append(so_far[-1] + special.gammaln(k * alpha) - special.gammaln(k * alpha + n))
        terms = np.where(whole & part == part, alone[part] + so_far[whole ^ part], -np.inf)
        so_far = special.logsumexp(terms, axis=1)
    return np.array(found)
