"""Fast penalized linear and additive models."""

import importlib
from typing import TYPE_CHECKING, Any

# Imported from deep within our modules, it takes about 50 ms longer (benchmark `sweep/import`).
import scipy.linalg  # noqa: F401

from ._kernels.simd import get_simd_level, set_simd_level, simd_levels
from .data.threads import get_num_threads, set_num_threads, single_threaded_blas
from .linear.gram import Gram, gram
from .linear.solution import Solution
from .linear.solve import solve
from .solvers.convergence import ConvergenceWarning

if TYPE_CHECKING:
    from . import effects, families
    from .additive.backtest import Backtest, backtest
    from .additive.files import load
    from .additive.model import AdditiveModel
    from .config import show_config
    from .linear.bias_variance import BiasVariance, bias_variance
    from .linear.glm import GLMFit, glm
    from .linear.gradient_descent import GradientDescentFit, gradient_descent
    from .linear.lasso import LassoFit, LassoPath, lasso, lasso_path
    from .linear.lasso_cv import LassoCVFit, lasso_cv
    from .linear.products import cross_products, solve_products
    from .linear.ridge import RidgePath, ridge_path
    from .linear.rolling import RollingSolution, rolling
    from .linear.sgd import Schedule, SGDFit, sgd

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

# The rest is imported on first use, which keeps `import tamfast` light for libraries.
_SUBMODULES = ("effects", "families", "plot")
_HOMES = {
    "additive.backtest": ("Backtest", "backtest"),
    "additive.files": ("load",),
    "additive.model": ("AdditiveModel",),
    "config": ("show_config",),
    "linear.bias_variance": ("BiasVariance", "bias_variance"),
    "linear.glm": ("GLMFit", "glm"),
    "linear.gradient_descent": ("GradientDescentFit", "gradient_descent"),
    "linear.lasso": ("LassoFit", "LassoPath", "lasso", "lasso_path"),
    "linear.lasso_cv": ("LassoCVFit", "lasso_cv"),
    "linear.products": ("cross_products", "solve_products"),
    "linear.ridge": ("RidgePath", "ridge_path"),
    "linear.rolling": ("RollingSolution", "rolling"),
    "linear.sgd": ("Schedule", "SGDFit", "sgd"),
}


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return importlib.import_module(f"{__name__}.{name}")
    for home, names in _HOMES.items():
        if name in names:
            value = getattr(importlib.import_module(f"{__name__}.{home}"), name)
            return globals().setdefault(name, value)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
