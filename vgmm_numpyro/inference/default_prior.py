"""The fields of the prior that the user left out."""

from dataclasses import replace

import numpy as np

from vgmm_numpyro.data.units import Units
from vgmm_numpyro.mixture.prior import Prior


def completed(prior: Prior, units: Units, components: int) -> Prior:
    """A weak prior under which the components together take up about the data's volume."""
    columns = len(units.spread)
    dof = np.array(columns + 2.0) if prior.dof is None else prior.dof
    variance = units.spread**2 / components ** (2 / columns)
    default = Prior(
        concentration=np.ones(components),
        mean=units.centre,
        mean_precision=np.array(0.01),
        dof=dof,
        scale=np.diag(1 / (dof * variance)),
    )
    return replace(default, **prior.given())
