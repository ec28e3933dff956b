"""The losses that `glm` and `AdditiveModel` take as ``family=``."""

from .solvers.families import Binomial, Gamma, Gaussian, Huber, Poisson, Quantile

__all__ = ["Binomial", "Gamma", "Gaussian", "Huber", "Poisson", "Quantile"]
