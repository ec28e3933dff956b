"""The state of an additive model, on which each group of its methods is built."""

from typing import Any

import numpy as np

from ..data.frames import Frame
from .design.reader import Reader
from .design.specification import Specification
from .design.table import Table
from .fitting.fitted import Fitted


class NotFittedError(ValueError, AttributeError):
    """As an AttributeError, it lets `hasattr` tell a fitted model from a fresh one."""


class ModelBase:
    _arguments: dict[str, Any]
    _spec: Specification
    _state: Fitted | None = None

    @property
    def _fitted(self) -> Fitted:
        if self._state is None:
            raise NotFittedError("this model is not fitted yet; call fit first")
        return self._state

    def _open(self, frame: Any, *, with_target: bool = False, sample_weight: Any = None) -> Reader:
        layout = self._fitted.layout
        table = Table(Frame(frame), layout.spec, fitting=with_target, sample_weight=sample_weight)
        return Reader(layout, table)

    def _per_group(self, values: np.ndarray) -> Any:
        """A copy, without the first axis if the model has no groups."""
        if self._spec.group_columns:
            return values.copy()
        return values[0].copy() if values.ndim > 1 else values[0].item()

    def _by_term(self, values: list[np.ndarray]) -> dict[str, Any]:
        names = ["intercept", *self._fitted.layout.names]
        return {name: self._per_group(own) for name, own in zip(names, values, strict=True)}

    def _by_coefficient(self, values: np.ndarray) -> dict[str, Any]:
        """`values` (groups, the design's columns and the ones) laid out as `coef_`."""
        columns = self._fitted.layout.columns
        return self._by_term([values[:, -1], *(values[:, own] for own in columns)])
