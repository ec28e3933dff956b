"""A layout opened on a table, as a source of the design's rows."""

import numpy as np

from ..._kernels.terms import TermRows
from ...data.labels import Labels
from ...effects import Factor
from .layout import Layout
from .survey import require_same_times
from .table import Table


class Reader:
    """A table matched to a layout: its groups are sorted and its levels checked."""

    def __init__(self, layout: Layout, table: Table) -> None:
        self.layout, self.table = layout, table
        spec, survey = layout.spec, layout.survey
        # A column of nothing but missing values has no type to check.
        if table.counted is None or table.counted.any():
            require_same_times(survey.times, table.times, spec.numeric_inputs)
        # Each row's group, as its position in the survey's. An unseen one is refused.
        self.group_labels: Labels | None = None
        if table.group_labels is not None:
            name = "column " + ", ".join(map(repr, spec.group_columns))
            self.group_labels = table.coded(table.group_labels, survey.groups, name, "group")
        self.groups = None if self.group_labels is None else self.group_labels.groups()

    def rows(
        self,
        targets: np.ndarray | None = None,
        weights: np.ndarray | None = None,
        terms: list[int] | None = None,
        predicting: bool = False,
    ) -> TermRows:
        """The design as a source with one problem per group: every term, or just these."""
        layout, table = self.layout, self.table
        bases, inputs, centres, scales, prediction_scales = layout.reading(
            tuple(layout.placed if terms is None else terms)
        )
        scales = prediction_scales if predicting else scales
        columns = [table.labels[c].codes if factor else table.numbers[c] for c, _, factor in inputs]
        lookups = [self._lookup(term, factor) if factor else None for _, term, factor in inputs]
        return TermRows(
            bases, columns, lookups, centres, scales, table.n_rows, targets, weights, self.groups
        )

    def _lookup(self, term: int, factor: Factor) -> np.ndarray:
        """(1 or groups, the table's codes): the factor's input for each label."""
        survey, column = self.layout.survey, factor.columns[0]
        labels = self.table.labels[column]
        values = factor.inputs_for(labels.levels)[None]
        has_rows = None
        if self.layout.needs_rows(term, factor):
            has_rows = survey.level_weights[column] > 0
            if not has_rows.all() or len(factor.levels) > has_rows.shape[1]:
                values = np.where(survey.has_rows(column, labels.levels), values, np.nan)
        if not np.isnan(values).any():
            return np.ascontiguousarray(values)
        if factor.unseen is not None:
            for group, code in np.argwhere(np.isnan(values)).tolist():
                seen = factor.levels
                if has_rows is not None and factor.unseen == "edge":
                    seen = [survey.levels[column][i] for i in np.flatnonzero(has_rows[group])]
                values[group, code] = factor.input_for_unseen(labels.levels[code], seen)
        self._refuse_unseen(factor, np.isnan(values))
        return np.ascontiguousarray(np.nan_to_num(values, nan=-1))

    def _refuse_unseen(self, factor: Factor, is_unseen: np.ndarray) -> None:
        labels, groups = self.table.labels[factor.columns[0]], self.group_labels
        by_group = groups is not None and len(is_unseen) > 1
        bad = is_unseen[groups.codes.clip(0) if groups and by_group else 0, labels.codes]
        if self.table.counted is not None:
            bad &= self.table.counted
        if bad.any():
            row = int(bad.argmax())
            place = (
                f" for its group {groups.levels[groups.codes[row]]!r}"
                if groups and by_group
                else ""
            )
            raise ValueError(
                f"column {factor.columns[0]!r} has the level {labels.levels[labels.codes[row]]!r} "
                f"in row {row}, which is unseen{place}; refit with it, or give c() unseen='mean'. "
                "For partial_fit to learn it, declare it beforehand in c(levels=[...])"
            )
