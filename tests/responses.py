"""The one list of families that their tests run over, and responses drawn for each."""

import numpy as np
import pytest
from scipy.special import expit

from tamfast.families import Quantile
from tamfast.solvers.families import as_family

FAMILIES = ["gaussian", "binomial", "poisson", "gamma", "huber", Quantile(0.7)]
every_family = pytest.mark.parametrize("family", FAMILIES, ids=str)


def draw(rng, family, linear):
    match as_family(family).name:
        case "binomial":
            return rng.binomial(1, expit(linear)).astype(float)
        case "poisson":
            return rng.poisson(np.exp(linear)).astype(float)
        case "gamma":
            return rng.gamma(2, np.exp(linear) / 2)
    return linear + rng.standard_t(3, len(linear))
