"""scikit-learn estimators."""

from vgmm_numpyro.support.extras import optional

optional("sklearn")

from vgmm_numpyro.estimators.discriminant import Discriminant  # noqa: E402
from vgmm_numpyro.estimators.mixture import VariationalMixture  # noqa: E402
from vgmm_numpyro.estimators.whitener import Whitener  # noqa: E402

__all__ = ["Discriminant", "VariationalMixture", "Whitener"]
