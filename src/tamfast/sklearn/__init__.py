"""Estimators that replace scikit-learn's of the same names. Needs ``tamfast[sklearn]``."""

from .additive import AdditiveRegressor
from .lasso import ElasticNet, Lasso
from .lasso_cv import ElasticNetCV, LassoCV
from .least_squares import LinearRegression, Ridge
from .ridge_cv import RidgeCV
from .sgd import SGDRegressor

__all__ = [
    "AdditiveRegressor",
    "ElasticNet",
    "ElasticNetCV",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "Ridge",
    "RidgeCV",
    "SGDRegressor",
]
