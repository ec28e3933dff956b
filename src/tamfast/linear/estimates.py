"""The point estimates of a least squares fit, in the shapes of the caller's data."""

from functools import cached_property
from typing import Any

import numpy as np

from .._kernels.predict import predict_few
from ..data.design import Design
from ..data.threads import single_threaded_blas
from ..solvers.inference.fits import Inverses
from ..solvers.least_squares.fits import Fits
from .predict import predict_design


class Estimates:
    """The part of `Solution` that assumes nothing about the noise."""

    def __init__(
        self,
        fits: Fits,
        single_target: bool,
        feature_names: list[Any] | None = None,
        groups: list[Any] | None = None,
        is_stack: bool = False,
    ) -> None:
        self._fits, self._single_target, self._is_stack = fits, single_target, is_stack
        self.feature_names, self.groups = feature_names, groups

    def _per_problem(self, values: np.ndarray) -> Any:
        """Drops the axis of problems unless this is a batch."""
        if self._is_stack or self.groups is not None:
            return values
        return values[0] if values.ndim > 1 else values[0].item()

    def _per_target(self, values: np.ndarray) -> Any:
        """Drops the axes of (problems, targets, ...) that the caller's data did not have."""
        return self._per_problem(values[:, 0] if self._single_target else values)

    @cached_property
    def coef(self) -> np.ndarray:
        """The coefficients; the last axis is X's columns."""
        problems = slice(None) if self._is_stack or self.groups is not None else 0
        return self._fits.thetas[problems, 0 if self._single_target else slice(None), :-1].copy()

    @cached_property
    def intercept(self) -> Any:
        """Zero if none was fitted."""
        return self._per_target(self._fits.thetas[..., -1].copy())

    @cached_property
    def method(self) -> Any:
        """The rung of the accuracy ladder that answered."""
        return self._per_problem(self._fits.methods())

    @cached_property
    def rank(self) -> Any:
        """Of the penalized system, counting the intercept."""
        return self._per_problem(self._fits.ranks())

    @cached_property
    def degenerate(self) -> Any:
        """Whether the system is singular, so that `coef` is the solution of least norm."""
        full = self._fits.thetas.shape[2] - 1 + self._fits.fit_intercept
        return self._per_problem(self._fits.ranks() < full)

    @cached_property
    @single_threaded_blas()
    def condition(self) -> Any:
        """Of the centred, scaled, penalized design; the system's is its square."""
        answers = map(self._fits.answer, range(len(self._fits.thetas)))
        return self._per_problem(np.array([answer.system.condition() for answer in answers]))

    @cached_property
    def _inverses(self) -> Inverses:
        return Inverses(self._fits)

    @property
    def edf(self) -> Any:
        """Effective degrees of freedom: the trace of the hat matrix, counting the intercept."""
        return self._per_problem(self._inverses.edfs)

    @cached_property
    def rss(self) -> Any:
        """The weighted sum of squared residuals."""
        return self._per_target(self._fits.rss)

    @cached_property
    def r2(self) -> Any:
        """The share of y's variance explained: uncentred with no intercept, 1 for a constant."""
        total = self._fits.total_squares()
        return self._per_target(1 - self._fits.rss / np.where(total > 0, total, np.inf))

    def _require_groups(self, group: Any) -> None:
        if (group is None) != (self.groups is None):
            raise ValueError(
                "this fit has one model per group, so pass each row's label as group="
                if group is None
                else "this fit has no groups, so it takes no group="
            )

    def _open(self, X: Any, y: Any = None, sample_weight: Any = None, group: Any = None) -> Design:
        """New rows, matched to this fit's columns and problems."""
        self._require_groups(group)
        design = Design(
            X,
            y,
            sample_weight,
            group,
            names=self.feature_names,
            levels=self.groups,
            allow_empty=True,
        )
        n_problems, _, width = self._fits.thetas.shape
        if design.n_stacked != n_problems * self._is_stack:
            axes = f"({n_problems}, rows, " if self._is_stack else "(rows, "
            shape = (*design.shape, design.rows.n_columns)
            raise ValueError(f"X has the shape {shape} but this fit takes {axes}{width - 1})")
        design.require_columns(width - 1)
        return design

    @cached_property
    def _line(self) -> tuple[np.ndarray, float] | None:
        """The coefficients and the intercept, if there is one problem with one target."""
        if self._is_stack or self.groups is not None or not self._single_target:
            return None
        return np.ascontiguousarray(self._fits.thetas[0, 0, :-1]), self.intercept

    def predict(self, X: Any, *, group: Any = None) -> np.ndarray:
        """``X @ coef + intercept``, block by block: one value per row and target, in row order.

        For a batch, X is three-dimensional or comes with `group`, as in the fit.
        """
        if group is None and (line := self._line) and (out := predict_few(X, *line)) is not None:
            return out
        out = predict_design(self._open(X, group=group), self._fits.thetas)
        return out[..., 0] if self._single_target else out

    def __repr__(self) -> str:
        n_problems, n_targets, width = self._fits.thetas.shape
        methods = ", ".join(np.unique(self._fits.methods()))
        return (
            f"<{type(self).__name__}: {n_problems} problem(s), {width - 1} column(s), "
            f"{n_targets} target(s), by {methods}>"
        )
