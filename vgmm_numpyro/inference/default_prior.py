"""The fields of the prior that the user left out."""

import numpy as np

from vgmm_numpyro.data.units import Units
from vgmm_numpyro.families.covariance import COVARIANCES
from vgmm_numpyro.inference.learned_pooling import Pooling
from vgmm_numpyro.inference.learned_prior import MOST_MEAN_PRECISION, Learning
from vgmm_numpyro.mixture.prior import Prior

_ROWS_PER_COLUMN = 4  # With fewer, learned correlations would be mostly noise.
_FIRST_POOLING = 10.0


def completed(prior: Prior, units: Units) -> Prior:
    """Fill in every field. Those that are learned get a value to start from."""
    columns = len(units.spread)
    dof = np.array(COVARIANCES[prior.covariance].block(columns) + 1.0)
    dof = dof if prior.dof is None else prior.dof
    default = Prior(
        concentration=np.array(1.0),
        mean=units.centre,
        mean_precision=np.array(MOST_MEAN_PRECISION),
        dof=dof,
        scale=np.diag(1 / (dof * units.spread**2)),
        resolution=units.step if prior.scale is None else np.zeros(columns),
    )
    alpha = default.concentration if prior.concentration is None else prior.concentration
    pooling = {name: np.array(_FIRST_POOLING) for name in prior.pooling_fields}
    pooling |= {"group_base": alpha / alpha.sum()} if "weights" in prior.vary else {}
    return prior.changed(default.given() | pooling | prior.given())


def estimated(prior: Prior) -> set[str]:
    """The fields that `completed` takes from the data, and that are not then learned."""
    from_data = {"mean"} if prior.scale is not None else {"mean", "resolution"}
    return from_data - prior.given().keys()


def left_to_learn(prior: Prior, count: float, columns: int) -> Learning:
    fields = {"mean_precision", "dof", "scale", *prior.pooling_fields} - prior.given().keys()
    structure = COVARIANCES[prior.covariance]
    if structure.across_components:
        fields.discard("dof")  # It says how much the precisions differ, and tied ones do not.
    enough_rows = count >= _ROWS_PER_COLUMN * columns
    learned, alpha = frozenset(fields), prior.given().get("concentration", 1.0)
    return Learning(learned, structure.correlated and enough_rows, Pooling(learned, alpha))
