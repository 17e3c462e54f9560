"""PRML figure 10.6: under a small alpha_0, four of six components empty themselves."""

import faithful
import matplotlib.pyplot as plt
import numpy as np

import vgmm_numpyro as vg

x = faithful.standardised()
seeds = x[np.random.default_rng(0).choice(len(x), 6, replace=False)]
start = np.eye(6)[((x[:, None] - seeds) ** 2).sum(axis=-1).argmin(axis=1)]
angles = np.linspace(0, 2 * np.pi, 100)
circle = np.stack([np.cos(angles), np.sin(angles)])

figure, axes = plt.subplots(2, 2, figsize=(8, 7), sharex=True, sharey=True, layout="constrained")
for ax, steps in zip(axes.flat, (1, 15, 30, 120), strict=True):
    fit = vg.fit(x, prior=faithful.prior(1e-3), init=start, tol=0, max_iter=steps)
    ax.scatter(*x.T, s=6, color="tab:green")
    for k in np.flatnonzero(fit.counts >= 0.5):
        ellipse = fit.means[k, :, None] + np.linalg.cholesky(fit.covariances[k]) @ circle
        ax.fill(*ellipse, facecolor=("tab:red", fit.weights[k]), edgecolor="tab:red")
    ax.set_title(f"Iteration {steps}: {fit.n_active} components")
figure.supxlabel("Eruption time, standardised")
figure.supylabel("Waiting time, standardised")
figure.savefig("prml_10_6.png")
print(fit)
print("Wrote prml_10_6.png")
