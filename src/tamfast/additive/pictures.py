"""Plots of an additive model."""

from typing import Any

import numpy as np

from ..report.panels import Curves, Surface
from .base import ModelBase
from .reporting.panels import Panels
from .reporting.selection import select_groups, select_terms


class Pictures(ModelBase):
    def partial_effects(
        self, frame: Any = None, *, terms: Any = None, group: Any = None, level: float = 0.95
    ) -> list[Curves | Surface]:
        """What `plot` draws, as plain data. It needs no plotting library."""
        fitted = self._fitted
        chosen, groups = select_terms(fitted.layout, terms), select_groups(fitted.layout, group)
        band = level if self._spec.family.has_distribution else None
        panels = Panels(fitted, groups, band, None if frame is None else self._open(frame))
        return [panel for term in chosen for panel in panels.of(term)]

    def plot(
        self,
        frame: Any = None,
        *,
        terms: Any = None,
        group: Any = None,
        level: float = 0.95,
        axes: Any = None,
    ) -> np.ndarray:
        """Draw each term, centred as in `decompose`, and return the matplotlib axes.

        Up to eight groups get a colour and a band each; more get a colour ramp and no bands. A term
        of two columns is averaged over the groups, if there are more than three.

        Parameters
        ----------
        frame : frame, optional
            Rows to show as a rug, since a model keeps none.
        terms, group : name or label, or a list of them, optional
            By default, all.
        level : float
            Of the pointwise bands and bars.
        axes : matplotlib axes, one for each panel, optional
        """
        from ..report.effects import draw_effects

        return draw_effects(
            self.partial_effects(frame, terms=terms, group=group, level=level), axes
        )
