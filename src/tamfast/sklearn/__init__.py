"""Estimators that replace scikit-learn's of the same names. Needs ``tamfast[sklearn]``."""

from .least_squares import LinearRegression, Ridge
from .ridge_cv import RidgeCV
from .sgd import SGDRegressor

__all__ = ["LinearRegression", "Ridge", "RidgeCV", "SGDRegressor"]
