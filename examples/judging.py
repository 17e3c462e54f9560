"""What the four extensions share: a start for each, and its check against the simulated truth."""

import numpy as np

import vgmm_numpyro as vg

UNITS = np.array([1000.0, 0.01])  # Raw, as users have them.


def problem(simulate, seed=0):
    """The model's arguments, with a fit last, and the truth. The first column orders both."""
    (x, other), truth = simulate(np.random.default_rng(seed))
    fit = vg.fit(x, 2)
    fit = vg.fit(x, init=fit.responsibilities(x)[:, fit.means[:, 0].argsort()])
    return (x, other, fit), truth


def worst_error(result, truth):
    """In posterior deviations."""
    draws = result.posterior
    return max((np.abs(draws[n].mean(0) - truth[n]) / draws[n].std(0)).max() for n in truth)


def report(model, simulate):
    import arviz as az  # Slow to import.

    (x, other, fit), truth = problem(simulate)
    result = vg.infer(model, x, other, fit, start=fit)
    data = result.to_arviz()
    print(result, az.summary(data, var_names=list(truth), kind="stats"), truth, sep="\n")
    ranking = az.compare({"extension": data, "built-in": vg.to_arviz(fit, x)})
    close = worst_error(result, truth) < 3 and not result.faults
    print(f"LOO prefers the {ranking.index[0]}. Within 3 deviations of the truth: {close}")
