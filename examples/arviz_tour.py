"""A fit in ArviZ: a summary, a forest plot, a predictive check, and K by LOO."""

from pathlib import Path

import arviz as az
import matplotlib.pyplot as plt
import pandas as pd

import vgmm_numpyro as vg

x = pd.read_csv(Path(__file__).parent / "data" / "faithful.csv")
results = {f"K = {k}": vg.to_arviz(vg.fit(x, k), x) for k in (1, 2, 3)}
data = results["K = 2"]

# The draws are independent, so R-hat and the effective sample size would say nothing.
print(az.summary(data, var_names=["weights", "mean"], kind="stats"))
print(f"Pareto k-hat of the mean-field posterior: {data.attrs['pareto_k']:.2f}")

az.plot_forest(data, var_names=["mean"], coords={"feature": ["waiting"]})
plt.savefig("arviz_forest.png", bbox_inches="tight")

az.plot_ppc_dist(data.sel(feature=["waiting"], draw=range(50)))
plt.savefig("arviz_predictive.png", bbox_inches="tight")

ranking = az.compare(results)
print(ranking)
print(f"LOO ranks {ranking.index[-1]} last")
