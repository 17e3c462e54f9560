"""Old Faithful as PRML uses it, for the other examples."""

from pathlib import Path

import numpy as np

import vgmm_numpyro as vg


def standardised():
    x = np.loadtxt(Path(__file__).parent / "data" / "faithful.csv", delimiter=",", skiprows=1)
    return (x - x.mean(axis=0)) / x.std(axis=0)


def prior(concentration):
    return vg.Prior(concentration, mean=[0, 0], mean_precision=1, dof=3, scale=np.eye(2))
