"""Fast penalized linear and additive models."""

import importlib
from types import ModuleType

from . import effects, families
from ._kernels.simd import get_simd_level, set_simd_level, simd_levels
from .additive.backtest import Backtest, backtest
from .additive.files import load
from .additive.model import AdditiveModel
from .config import show_config
from .data.threads import get_num_threads, set_num_threads, single_threaded_blas
from .linear.bias_variance import BiasVariance, bias_variance
from .linear.glm import GLMFit, glm
from .linear.gradient_descent import GradientDescentFit, gradient_descent
from .linear.gram import Gram, gram
from .linear.lasso import LassoFit, LassoPath, lasso, lasso_path
from .linear.lasso_cv import LassoCVFit, lasso_cv
from .linear.products import cross_products, solve_products
from .linear.ridge import RidgePath, ridge_path
from .linear.rolling import RollingSolution, rolling
from .linear.sgd import Schedule, SGDFit, sgd
from .linear.solution import Solution
from .linear.solve import solve
from .solvers.convergence import ConvergenceWarning

__version__ = "0.1.0"

__all__ = [
    "AdditiveModel",
    "Backtest",
    "BiasVariance",
    "ConvergenceWarning",
    "GLMFit",
    "GradientDescentFit",
    "Gram",
    "LassoCVFit",
    "LassoFit",
    "LassoPath",
    "RidgePath",
    "RollingSolution",
    "SGDFit",
    "Schedule",
    "Solution",
    "backtest",
    "bias_variance",
    "cross_products",
    "effects",
    "families",
    "get_num_threads",
    "get_simd_level",
    "glm",
    "gradient_descent",
    "gram",
    "lasso",
    "lasso_cv",
    "lasso_path",
    "load",
    "ridge_path",
    "rolling",
    "set_num_threads",
    "set_simd_level",
    "sgd",
    "show_config",
    "simd_levels",
    "single_threaded_blas",
    "solve",
    "solve_products",
]


def __getattr__(name: str) -> ModuleType:
    """`plot` needs matplotlib, so it is imported on first use."""
    if name != "plot":
        raise AttributeError(f"module 'tamfast' has no attribute {name!r}")
    return importlib.import_module("tamfast.plot")
