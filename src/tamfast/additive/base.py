"""The state of an additive model, on which each group of its methods is built."""

from typing import Any

import numpy as np

from ..data.frames import Frame
from .fitted import Fitted
from .layout import Reader
from .specification import Specification
from .table import Table


class NotFittedError(ValueError, AttributeError):
    """As an AttributeError, it lets `hasattr` tell a fitted model from a fresh one."""


class ModelBase:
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
        return layout.open(table)

    def _per_group(self, values: np.ndarray) -> Any:
        """A copy, without the first axis if the model has no groups."""
        if self._spec.group_columns:
            return values.copy()
        return values[0].copy() if values.ndim > 1 else values[0].item()
