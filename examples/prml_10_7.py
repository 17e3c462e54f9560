"""PRML figure 10.7: the bound, plus ln K! for the equivalent labellings, peaks at K = 2."""

import math

import faithful
import matplotlib.pyplot as plt

import vgmm_numpyro as vg

x = faithful.standardised()
scores = {k: vg.fit(x, k, prior=faithful.prior(1)).elbo + math.lgamma(k + 1) for k in range(1, 7)}
for k, score in scores.items():
    print(f"K = {k}: {score:.2f}")
print(f"The peak is at K = {max(scores, key=scores.get)}")

figure, (whole, peak) = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
for ax, first in ((whole, 1), (peak, 2)):
    ax.plot(range(first, 7), [scores[k] for k in range(first, 7)], "o-")
    ax.set(xlabel="K", ylabel="ELBO + ln K!", xticks=range(first, 7))
figure.savefig("prml_10_7.png")
print("Wrote prml_10_7.png")
