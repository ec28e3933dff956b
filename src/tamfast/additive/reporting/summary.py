"""The table of an additive model."""

from typing import Any

import numpy as np

from ...effects import Linear
from ...report.table import Table, stacked_columns
from ..fitting.fitted import Fitted
from .selection import group_name
from .uncertainty import Uncertainty


@np.errstate(invalid="ignore")
def _slopes(fitted: Fitted, values: np.ndarray) -> np.ndarray:
    """(groups, 1 + terms): `values` on the design's columns, per unit of each straight line's."""
    layout = fitted.layout
    out = np.full(fitted.edfs.shape, np.nan)
    for term, effect in enumerate(layout.spec.effects):
        if type(effect) is Linear and effect.n_coefs == 1:
            scale = effect.scale * layout.scaling.of(effect.inputs())[1][:, 0]
            out[:, 1 + term] = values[:, layout.columns[term].start] * scale
    return out


def _describe(weights: np.ndarray) -> str:
    weights = weights[weights > 0]
    if len(weights) > 3:
        return f"{weights.min():.3g} to {weights.max():.3g}"
    return ", ".join(f"{weight:.3g}" for weight in weights) or "none"


def _r2(fitted: Fitted, group: int) -> float:
    (squares, total), (_, weight) = fitted.sums.crosses[group, -2:, -2:]
    about_mean = squares - total * (total / weight)
    return float(1 - max(fitted.smoothed.rss[group], 0) / about_mean) if about_mean > 0 else 1.0


def summarize(fitted: Fitted, groups: list[int]) -> Table:
    layout, spec = fitted.layout, fitted.layout.spec
    keys: dict[str, Any] = {"term": ["intercept", *layout.names]}
    facts: dict[str, Any] = {"family": spec.family.name, "smoothing": spec.criterion or "fixed"}
    if spec.group_columns:
        keys = {"group": [layout.survey.groups[group] for group in groups]} | keys
        facts["groups"] = f"{len(groups):,} of {group_name(layout)}"
    facts |= {
        "rows": float(fitted.sums.counts[groups].sum()),
        "edf": float(fitted.edfs[groups].sum()),
    }
    slopes = _slopes(fitted, fitted.smoothed.thetas)
    values = {"edf": fitted.edfs, "slope": slopes}
    notes = []
    if spec.family.has_distribution:
        own = Uncertainty.of(fitted, "errors")
        values["stderr"] = np.abs(_slopes(fitted, own.stderrs))
        values["p"] = np.pad(own.p_values, [(0, 0), (1, 0)], constant_values=np.nan)
        notes.append("p tests whether a term is zero, given the others.")
        if len(groups) == 1 and spec.family.is_gaussian:
            facts |= {"residual sd": float(own.noise.sd[groups[0]]), "R2": _r2(fitted, groups[0])}
        elif len(groups) == 1:
            facts["dispersion"] = float(own.noise.variance[groups[0]])
    if np.isnan(slopes).all():
        values = {name: each for name, each in values.items() if name not in ("slope", "stderr")}
    else:
        notes.append("A slope is per unit of its column, or per second of a date.")
    if fitted.degenerate()[groups].any():
        notes.append("Too few rows, a constant input or a missing level: see degenerate_.")
    columns = stacked_columns(keys, {name: each[groups] for name, each in values.items()})
    weights = fitted.weights()
    columns["penalty"] = [_describe(each[group]) for group in groups for each in weights]
    return Table(f"Additive model of {spec.target}", columns, facts, notes)
