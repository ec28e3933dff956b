"""New rows added to a fitted model, whose bases stay as they are."""

import numbers
from dataclasses import fields
from typing import Any

import numpy as np

from ...data.labels import sort_levels
from ...effects import Factor
from ...solvers.smoothing import GramStack, Smoothed
from ..design.layout import Layout
from ..design.reader import Reader
from ..design.survey import Survey, positions, survey_of
from ..design.table import Table
from .fitted import Fitted
from .group_sums import add_rows
from .solving import solve_sums


def check_forget(forget: Any) -> float:
    if not (isinstance(forget, numbers.Real) and 0 < float(forget) <= 1):
        raise ValueError(f"forget must be above 0 and at most 1, not {forget!r}")
    return float(forget)


def extended_survey(layout: Layout, added: Survey) -> Survey:
    """Also counts the rows of levels that a factor declared before they had any."""
    survey, levels = layout.survey, dict(layout.survey.levels)
    for column, known in survey.levels.items():
        new = set(added.levels[column]).difference(known)
        for margin in layout.spec.margins if new else ():
            if isinstance(margin, Factor) and margin.columns[0] == column:
                new.intersection_update(margin.levels)
        if new:
            levels[column] = sort_levels([*known, *new])
    if levels != survey.levels:
        survey = survey.over(survey.groups, levels)
    return survey.extended(added)


def groups_with_rows(survey: Survey, groups: list[Any]) -> np.ndarray:
    return np.less(positions(groups, survey.groups), len(survey.groups))


def faded(sums: GramStack, has_news: np.ndarray, forget: float) -> GramStack:
    """With the weights and counts of the groups that have new rows multiplied by `forget`."""
    if forget == 1:
        return sums
    kept = np.where(has_news, forget, 1.0)
    return sums._replace(
        crosses=sums.crosses * kept[:, None, None],
        counts=sums.counts * kept,
        total_weights=sums.total_weights * kept,
        factors=sums.factors * np.sqrt(kept)[:, None, None],
    )


def _placed(values: np.ndarray, at: Any, others: np.ndarray) -> np.ndarray:
    others[at] = values
    return others


def over_groups(fitted: Fitted, groups: list[Any]) -> tuple[GramStack, np.ndarray]:
    """The sums and log weights with room for new groups, which take the others' median weights."""
    known, log_weights = fitted.layout.survey.groups, fitted.smoothed.log_weights
    if len(groups) == len(known):
        return fitted.sums, log_weights
    at, count = positions(known, groups), len(groups)
    blank = [np.zeros((count, *own.shape[1:])) for own in fitted.sums]
    sums = GramStack(*(_placed(own, at, new) for own, new in zip(fitted.sums, blank, strict=True)))
    return sums, _placed(log_weights, at, np.tile(np.median(log_weights, axis=0), (count, 1)))


def updated(fitted: Fitted, table: Table, forget: float, resmooth: bool) -> Fitted:
    added = survey_of(table)
    if not added.groups:
        return solve_sums(fitted.layout, fitted.sums) if resmooth else fitted
    layout = fitted.layout.with_survey(extended_survey(fitted.layout, added))
    groups = layout.survey.groups
    has_news = groups_with_rows(added, groups)
    sums, log_weights = over_groups(fitted, groups)
    sums = add_rows(faded(sums, has_news, forget), Reader(layout, table))
    if resmooth or has_news.all() or len(groups) > len(fitted.sums.counts):
        return solve_sums(layout, sums, keep=None if resmooth else log_weights)
    changed = sums.of(has_news)
    new, old = solve_sums(layout, changed, keep=log_weights[has_news]).smoothed, fitted.smoothed
    names = [field.name for field in fields(Smoothed)]
    parts = (_placed(getattr(new, name), has_news, getattr(old, name).copy()) for name in names)
    return Fitted(layout, sums, Smoothed(*parts))
