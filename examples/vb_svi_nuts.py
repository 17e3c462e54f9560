"""Closed-form VB, SVI and NUTS on two overlapping Gaussians: what each costs and gets wrong."""

import numpy as np

import vgmm_numpyro as vg

rng = np.random.default_rng(0)
x = rng.normal(size=500) + 3 * (rng.random(500) < 0.5)
rough = np.eye(2)[(x > 3).astype(int)]

comparison = vg.compare(x, 2, init=rough)
print(comparison)
widths = comparison.table.loc["cavi", ["width_ratio", "corrected_width_ratio"]]
print("Mean-field intervals are {:.0%} as wide as NUTS's; corrected, {:.0%}.".format(*widths))
comparison.plot().figure.savefig("vb_svi_nuts.png")
print("Wrote vb_svi_nuts.png")
