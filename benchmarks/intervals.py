"""Are the intervals honest? Spreads against NUTS's, and coverage over simulated data sets."""

import numpy as np

import vgmm_numpyro as vg

ROWS, DATA_SETS = 1000, 200
UNCERTAINTIES = ("linear_response", "mean_field")
SHEAR = np.array([[1, 0.5, 0], [0, 1, 0.3], [0, 0, 0.7]])
# weights, means, and the matrices that colour each component's noise
CASES = {
    "Two unit Gaussians 3 apart": ([0.5, 0.5], [[0], [3]], [np.eye(1)] * 2),
    "Overlap in 3 columns": ([0.6, 0.4], [[0, 0, 0], [2, 1.5, 1]], [np.eye(3), SHEAR]),
}


def simulated(weights, means, colourings, seed):
    rng = np.random.default_rng(seed)
    labels = rng.choice(len(weights), ROWS, p=weights)
    noise = rng.standard_normal((ROWS, 1, len(means[0])))
    return np.array(means)[labels] + (noise @ np.array(colourings)[labels])[:, 0]


def quantities(data, fit):
    """Draws of the weights, means and variances, with the components in order of position."""
    draws = data.posterior.isel(component=np.argsort(fit.means[:, 0]))
    variances = draws["covariance"].to_numpy().diagonal(0, -2, -1)
    arrays = draws["weights"].to_numpy(), draws["mean"].to_numpy(), variances
    return [array.reshape(array.shape[0] * array.shape[1], -1) for array in arrays]


def variational(fit, x, uncertainty, draws):
    return quantities(vg.to_arviz(fit, x, draws, uncertainty=uncertainty, max_rows=1), fit)


def covered(draws, truth):
    low, high = np.quantile(draws, [0.05, 0.95], axis=0)
    return np.mean((low < np.ravel(truth)) & (np.ravel(truth) < high))


def main():
    print(
        "| Case | Uncertainty | Spread over NUTS's: weights | means "
        "| 90% intervals cover: weights | means | variances |"
    )
    print("|---" * 7 + "|")
    for name, (weights, means, colourings) in CASES.items():
        truths = weights, means, [(colouring**2).sum(0) for colouring in colourings]
        sets = [simulated(weights, means, colourings, seed) for seed in range(DATA_SETS)]
        fits = [vg.fit(x, 2) for x in sets]
        exact = quantities(vg.nuts(fits[0], sets[0], hold_prior=True, max_rows=1), fits[0])
        for uncertainty in UNCERTAINTIES:
            ours = variational(fits[0], sets[0], uncertainty, 4000)
            ratios = [a.std(0) / b.std(0) for a, b in zip(ours[:2], exact[:2], strict=True)]
            each = (
                variational(fit, x, uncertainty, 1000) for fit, x in zip(fits, sets, strict=True)
            )
            coverage = np.mean(
                [list(map(covered, draws, truths, strict=True)) for draws in each], axis=0
            )
            cells = [f"{ratios[0][0]:.2f}", f"{ratios[1].min():.2f} to {ratios[1].max():.2f}"]
            cells += [f"{share:.0%}" for share in coverage]
            print(f"| {name} | `{uncertainty}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
