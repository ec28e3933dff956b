"""The table of a `Solution`."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ..report.table import Table, stacked_columns

if TYPE_CHECKING:
    from .solution import Solution


def summarize(fit: "Solution", level: float) -> Table:
    fits, ends = fit._fits, fit._bounds(level)
    n_problems, n_targets, width = fits.thetas.shape
    names = [*(fit.feature_names or (f"x{j}" for j in range(width - 1))), "intercept"]
    order = [width - 1] * fits.fit_intercept + list(range(width - 1))
    keys: dict[str, Any] = {}
    if fit.groups is not None:
        keys["group"] = fit.groups
    elif fit._is_stack:
        keys["problem"] = range(n_problems)
    if not fit._single_target:
        keys["target"] = range(n_targets)
    facts: dict[str, Any] = {f"{key}s": len(labels) for key, labels in keys.items()}
    facts["rows"] = float(fits.counts().sum())
    if not keys:
        facts |= {"edf": fit.edf, "residual sd": fit.residual_sd, "R2": fit.r2}
    values = {
        "estimate": fits.thetas,
        "stderr": fit._stderrs,
        "t": fit._tests[0],
        "p": fit._tests[1],
        "lower": ends[..., 0],
        "upper": ends[..., 1],
    }
    columns = stacked_columns(
        keys | {"term": [names[j] for j in order]},
        {name: array[..., order] for name, array in values.items()},
    )
    is_penalized = bool(np.any(fits.penalty))
    notes = [f"lower and upper bound a {100 * level:g}% interval."]
    if is_penalized:
        notes.append("Errors and intervals are those of the posterior under the penalty.")
    if np.any(fit.degenerate):
        notes.append(
            "Some columns depend on others. Their estimates are those of least norm, and their "
            "errors are infinite; drop one column of each dependent set to test the rest."
        )
    if not np.all(fit.residual_df):
        notes.append("A fit with no residual degrees of freedom has no errors.")
    title = "Penalized least squares" if is_penalized else "Least squares"
    return Table(title, columns, facts, notes)
