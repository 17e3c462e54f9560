"""Can a tilted alpha_0 make a chosen component the largest? Yes, if the fit may relabel.

The bound is highest when the sizes have the same order as alpha_0. Coordinate ascent never swaps
two labels, so `vg.fit` does that itself, unless `init` has fixed the labels.
"""

import faithful
import numpy as np

import vgmm_numpyro as vg

x = faithful.standardised()
for chosen in (0, 1):
    tilted = faithful.prior(np.where(np.arange(2) == chosen, 5.0, 1.0))
    fit = vg.fit(x, prior=tilted)
    stuck = vg.fit(x, prior=tilted, init=fit.responsibilities(x)[:, ::-1])
    print(f"alpha_0 = {fit.prior.concentration}: component {fit.counts.argmax()} is the largest")
    print(f"  rows {fit.counts.round(1)}, ELBO {fit.elbo:.2f}")
    print(f"  rows {stuck.counts.round(1)}, ELBO {stuck.elbo:.2f} from the swapped labels")
