"""Fast penalized linear and additive models."""

import importlib
from typing import Any

from ._kernels.simd import get_simd_level, set_simd_level, simd_levels
from .config import show_config
from .data.threads import get_num_threads, set_num_threads, single_threaded_blas
from .linear.gram import Gram, gram
from .linear.solution import Solution
from .linear.solve import solve
from .solvers.convergence import ConvergenceWarning

__version__ = "0.1.0"

_HOMES = {
    "additive.model": ["AdditiveModel"],
    "additive.files": ["load"],
    "additive.backtest": ["backtest"],
    "linear.lasso": ["lasso", "lasso_path"],
    "linear.lasso_cv": ["lasso_cv"],
    "linear.ridge": ["ridge_path"],
    "linear.sgd": ["sgd", "Schedule"],
    "linear.gradient_descent": ["gradient_descent"],
    "linear.glm": ["glm"],
    "linear.bias_variance": ["bias_variance"],
    "linear.rolling": ["rolling"],
}


def __getattr__(name: str) -> Any:
    if name in ("effects", "families", "plot"):
        return importlib.import_module(f"tamfast.{name}")
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"tamfast.{module}"), name)
    raise AttributeError(f"module 'tamfast' has no attribute {name!r}")


__all__ = [
    "ConvergenceWarning",
    "Gram",
    "Solution",
    "get_num_threads",
    "get_simd_level",
    "gram",
    "set_num_threads",
    "set_simd_level",
    "show_config",
    "simd_levels",
    "single_threaded_blas",
    "solve",
]
