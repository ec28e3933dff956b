"""Fast penalized linear and additive models.

To type checkers, ``import name as name`` marks a public name.
"""

import importlib
from typing import TYPE_CHECKING, Any

# Imported from deep within our modules, it takes about 50 ms longer (benchmark `sweep/import`).
import scipy.linalg  # noqa: F401

from ._kernels.simd import get_simd_level as get_simd_level
from ._kernels.simd import set_simd_level as set_simd_level
from ._kernels.simd import simd_levels as simd_levels
from .data.threads import get_num_threads as get_num_threads
from .data.threads import set_num_threads as set_num_threads
from .data.threads import single_threaded_blas as single_threaded_blas
from .linear.gram import Gram as Gram
from .linear.gram import gram as gram
from .linear.solution import Solution as Solution
from .linear.solve import solve as solve
from .solvers.convergence import ConvergenceWarning as ConvergenceWarning

if TYPE_CHECKING:
    from . import effects as effects
    from . import families as families
    from .additive.backtest import Backtest as Backtest
    from .additive.backtest import backtest as backtest
    from .additive.files import load as load
    from .additive.model import AdditiveModel as AdditiveModel
    from .config import show_config as show_config
    from .linear.bias_variance import BiasVariance as BiasVariance
    from .linear.bias_variance import bias_variance as bias_variance
    from .linear.glm import GLMFit as GLMFit
    from .linear.glm import glm as glm
    from .linear.gradient_descent import GradientDescentFit as GradientDescentFit
    from .linear.gradient_descent import gradient_descent as gradient_descent
    from .linear.lasso import LassoFit as LassoFit
    from .linear.lasso import LassoPath as LassoPath
    from .linear.lasso import lasso as lasso
    from .linear.lasso import lasso_path as lasso_path
    from .linear.lasso_cv import LassoCVFit as LassoCVFit
    from .linear.lasso_cv import lasso_cv as lasso_cv
    from .linear.products import cross_products as cross_products
    from .linear.products import solve_products as solve_products
    from .linear.ridge import RidgePath as RidgePath
    from .linear.ridge import ridge_path as ridge_path
    from .linear.rolling import RollingSolution as RollingSolution
    from .linear.rolling import rolling as rolling
    from .linear.sgd import Schedule as Schedule
    from .linear.sgd import SGDFit as SGDFit
    from .linear.sgd import sgd as sgd

__version__ = "0.1.0"

# The rest is imported on first use, which keeps `import tamfast` light for libraries.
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
if not TYPE_CHECKING:
    __all__ = [n for n, v in vars().items() if getattr(v, "__module__", "").startswith(__name__)]
    __all__ = sorted({"effects", "families"}.union(__all__, *_HOMES.values()))


def __getattr__(name: str) -> Any:
    if name in ("effects", "families", "plot"):
        return importlib.import_module(f"{__name__}.{name}")
    for home, names in _HOMES.items():
        if name in names:
            value = getattr(importlib.import_module(f"{__name__}.{home}"), name)
            return globals().setdefault(name, value)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *globals()["__all__"]})
