"""A fitted state to and from the named sections of a model file.

The names here are the format's, and stay as they are whatever the classes become.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ...data.labels import sort_levels
from ...effects import Effect
from ...solvers.smoothing import GramStack, smooth
from ..design.layout import Layout
from ..design.specification import Specification
from ..design.survey import EVERY_ROW, Survey
from ..fitting.fitted import Fitted

Section = dict[str, Any]
_FIT_MEMBERS = {
    "cross_products", "shifts", "row_counts", "total_weights", "coefficients", "converged",
    "log_smoothing_weights", "residual_sums_of_squares", "factors", "column_means",
}  # fmt: skip


def _require(condition: Any, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def _numbers(value: Any, name: str, *shape: int, least: float = -np.inf) -> np.ndarray:
    if not (isinstance(value, np.ndarray) and value.dtype == float and value.shape == shape):
        raise ValueError(f"{name!r} must be a float64 array of shape {shape}")
    if np.count_nonzero(np.isfinite(value) & (value >= least)) < value.size:
        raise ValueError(f"{name!r} is out of range")
    return np.ascontiguousarray(value)


def _labels(value: Any, name: str) -> list[Any]:
    _require(
        isinstance(value, list) and 0 < len(value) == len(set(value) - {None}),
        f"{name!r} must be a list of distinct labels",
    )
    return value


def _formula_order(layout: Layout) -> np.ndarray:
    """The Gram's columns as a file orders them: the terms as written, the target, the ones."""
    columns = np.arange(layout.width)
    return np.concatenate([*(columns[own] for own in layout.columns), columns[-2:]])


def _reordered(crosses: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Copied only if the order is new, since these are most of a model."""
    if (order[1:] > order[:-1]).all():
        return np.ascontiguousarray(crosses)
    cells = (order[:, None] * len(order) + order).ravel()
    return crosses.reshape(len(crosses), -1).take(cells, axis=1).reshape(crosses.shape)


def _period_points(distinct: np.ndarray) -> np.ndarray:
    """The ends and the closest two, which give the same automatic period as all the values."""
    if len(distinct) < 2:
        return distinct
    closest = int(np.diff(distinct).argmin())
    return np.unique(distinct[[0, closest, closest + 1, -1]])


def training_section(survey: Survey) -> Section:
    """Leaves out the sample of rows and the declared orders: the effects have learned from them."""
    return {
        "groups": survey.groups,
        "numeric_columns": survey.columns,
        "ranges": survey.ranges,
        "time_columns": sorted(survey.times, key=repr),
        "levels": survey.levels,
        "level_weights": survey.level_weights,
        "period_points": {c: _period_points(own) for c, own in survey.distinct.items()},
    }


def _survey(spec: Specification, section: Section) -> Survey:
    groups, columns = _labels(section["groups"], "groups"), spec.numeric_columns
    _require(spec.group_columns or groups == [EVERY_ROW], "it has groups but no group column")
    _require(groups == sort_levels(groups), "'groups' must ascend")
    _require(section["numeric_columns"] == columns, "'numeric_columns' are not those of the terms")
    ranges = _numbers(section["ranges"], "ranges", len(groups), len(columns), 2)
    _require((ranges[..., 0] <= ranges[..., 1]).all(), "a range ends before it starts")
    levels = {c: _labels(section["levels"][c], "levels") for c in spec.label_columns}
    weights = {
        c: _numbers(section["level_weights"][c], "level_weights", len(groups), len(own), least=0)
        for c, own in levels.items()
    }
    points = {}
    for column in (source.column for source in spec.inputs if source.period == "auto"):
        own = section["period_points"][column]
        points[column] = _numbers(own, "period_points", max(len(own), 1))
        _require((np.diff(own) > 0).all(), "'period_points' must ascend")
    times = frozenset(section["time_columns"])
    return Survey(groups, columns, ranges, levels, weights, times, {}, points, None)


def fit_section(fitted: Fitted) -> Section:
    order, sums, smoothed = _formula_order(fitted.layout), fitted.sums, fitted.smoothed
    section = {
        "cross_products": _reordered(sums.crosses, order),
        "shifts": sums.shifts[:, order],
        "row_counts": sums.counts.astype(float),
        "total_weights": sums.total_weights,
        "coefficients": smoothed.thetas[:, order[:-1]],
        "log_smoothing_weights": smoothed.log_weights,
        "residual_sums_of_squares": smoothed.rss,
        "converged": smoothed.converged.tolist(),
    }
    if sums.factors.size:
        section["factors"] = sums.factors.take(order, axis=2)
    if fitted.row_means is not None:
        section["column_means"] = fitted.row_means[:, order[:-2]]
    return section


def _layout(spec: Specification, survey: Survey, crosses: Any) -> Layout:
    """Sizes are checked against the stored Grams first, so that the file bounds all the work."""
    sizes = [effect.n_coefs for effect in spec.effects]
    _require(all(margin.n_coefs > 0 for margin in spec.margins), "a term has no coefficients")
    _numbers(crosses, "cross_products", len(survey.groups), sum(sizes) + 2, sum(sizes) + 2)
    layout = Layout(spec, survey)
    layout.scaling.of(spec.inputs)
    for term, effect in enumerate(spec.effects):
        bases, spectrum = layout.bases[term], layout.plan.terms[term + 1][1]
        n_inputs = [len(margin.inputs()) for margin in effect.margins()]
        height, count = (spectrum.n_coordinates,) * 2
        if spectrum.basis is not None:
            height, count = (size * spectrum.n_repeats for size in spectrum.basis.shape)
        _require(
            math.prod(basis.n_columns for basis in bases) == sizes[term] == height
            and count == spectrum.n_coordinates
            and [basis.n_inputs for basis in bases] == n_inputs,
            f"the basis, penalty and columns of {effect.name} do not match",
        )
    return layout


def restore(spec: Specification, terms: list[Effect], training: Section, fit: Section) -> Fitted:
    """`terms` are the effects of `spec`, as they were after learning."""
    _require(
        len(terms) == len(spec.effects)
        and all(set(a.columns) <= set(b.columns) for a, b in zip(spec.effects, terms, strict=True)),
        "its terms are not those of its formula",
    )
    # Passing over a member could change what the others mean.
    if unknown := fit.keys() - _FIT_MEMBERS:
        raise KeyError(min(unknown))
    spec = replace(spec, effects=list(terms), intercept=spec.intercept.under(spec.rules))
    layout = _layout(spec, _survey(spec, training), fit["cross_products"])
    n_groups, back = len(layout.survey.groups), _formula_order(layout).argsort()

    def per_group(name: str, *shape: int, least: float = -np.inf) -> np.ndarray:
        return _numbers(fit[name], name, n_groups, *shape, least=least)

    sums = GramStack(
        _reordered(fit["cross_products"], back),
        per_group("shifts", layout.width).take(back, axis=1),
        per_group("row_counts", least=0),
        per_group("total_weights", least=0),
    )
    if "factors" in fit:
        factors = per_group("factors", layout.width, layout.width).take(back, axis=2)
        sums = sums._replace(factors=factors, roundings=layout.lines.roundings(sums))
    log_weights = per_group("log_smoothing_weights", len(layout.plan.diagonals))
    # What depends on the solver's own coordinates is not stored, but found again.
    smoothed = replace(
        smooth(layout.plan, sums, None, log_weights=log_weights),
        thetas=per_group("coefficients", layout.width - 1).take(back[:-1], axis=1),
        rss=per_group("residual_sums_of_squares"),
        converged=np.array(fit["converged"], bool).reshape(n_groups),
    )
    means = None
    if "column_means" in fit:
        means = per_group("column_means", layout.width - 2).take(back[:-2], axis=1)
    return Fitted(layout, sums, smoothed, means)
