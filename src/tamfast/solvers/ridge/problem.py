"""Ridge fits at many strengths: the choice between the d x d and the n x n system, and folds.

A strength is a penalty times the total weight, which is scikit-learn's alpha.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ...data import passes
from ...data.design import Design
from ...data.folds import Cells, require_weight
from ...data.threads import single_threaded_blas
from ..fold_sums import Fold, row_uses, sum_folds
from ..least_squares.lasting import sound_sums, sum_rows
from ..sums import Sums, total_weight
from .dual import fit_dual
from .leave_one_out import leave_one_out
from .separate import fit_separately, leave_out_separately
from .spectrum import RidgeFits, fit_spectrum


@dataclass(frozen=True)
class FoldFits:
    """The fits to one fold's training rows, and their (strengths, k) errors on its test rows."""

    thetas: np.ndarray
    test_mse: np.ndarray
    test_uses: np.ndarray  # How many times the fold tests each row.


class RidgeProblem:
    """Rows, summed once for all their fits and for the folds in `batches`."""

    def __init__(
        self, design: Design, fit_intercept: bool, batches: list[Cells] | None = None
    ) -> None:
        self.design, self.fit_intercept, self._batches = design, fit_intercept, batches or []
        self.count = design.count_rows()
        self._sums: Sums | None = None
        self._folds: list[Fold] = []
        if self.count > design.rows.n_columns + fit_intercept:
            self._sums, self._folds = (
                sum_folds(design, batches) if batches else (sum_rows(design), [])
            )
        elif design.weights is not None:
            design.check_values()

    @single_threaded_blas()
    @np.errstate(all="ignore")
    def fit(self, strengths: np.ndarray) -> RidgeFits:
        return self._fit(self.design, self._sums, strengths)

    def _fit(self, design: Design, sums: Sums | None, strengths: np.ndarray) -> RidgeFits:
        if sums is None:
            return fit_dual(design, strengths, self.fit_intercept)[0]
        if solved := fit_separately(sums, strengths, self.fit_intercept):
            return solved.fits
        sums = sound_sums(design, sums, strengths.min())
        return fit_spectrum(sums, strengths, self.fit_intercept)[0]

    @single_threaded_blas()
    @np.errstate(all="ignore")
    def leave_one_out(
        self, strengths: np.ndarray, out: np.ndarray | None = None
    ) -> tuple[RidgeFits, np.ndarray]:
        """The fits, and the weighted sums of their squared leave-one-out residuals.

        `out`, zeros of shape (strengths, k, rows), receives each residual times its weight's root.
        """
        design = self.design
        if self._sums is None:
            fits, errors = fit_dual(design, strengths, self.fit_intercept)
            if out is not None:
                out[..., slice(None) if design.weights is None else design.weights > 0] = errors
            return fits, (errors**2).sum(axis=2)
        n_dense_rows = 0 if design.is_sparse else design.shape[0]
        if solved := fit_separately(self._sums, strengths, self.fit_intercept, n_dense_rows):
            squares = leave_out_separately(design, self._sums, solved, self.fit_intercept, out)
            if squares is not None:
                return solved.fits, squares
        sums = sound_sums(design, self._sums, strengths.min())
        fits, bands = fit_spectrum(sums, strengths, self.fit_intercept)
        return fits, leave_one_out(design, sums, strengths, fits, bands, self.fit_intercept, out)

    def folds(self, strengths_at: Callable[[float], np.ndarray]) -> Iterator[FoldFits]:
        """Each fold in turn, at the strengths that go with its training weight."""
        for number, (train_uses, test_uses) in enumerate(row_uses(self._batches)):
            train, test = self.design.reweighted(train_uses), self.design.reweighted(test_uses)
            require_weight(number, total_weight(train), total_weight(test))
            fold = self._folds[number] if self._folds else None
            with single_threaded_blas(), np.errstate(all="ignore"):
                strengths = strengths_at(total_weight(train))
                thetas = self._fit(train, fold.train() if fold else None, strengths).thetas
            mse = fold.test_mse(thetas[..., :-1], thetas[..., -1]) if fold else _mse(test, thetas)
            yield FoldFits(thetas, mse, test_uses)


def _mse(design: Design, thetas: np.ndarray) -> np.ndarray:
    n_fits, k, _ = thetas.shape
    targets = np.tile(-np.eye(k), (n_fits, 1, 1))
    vectors = np.dstack([thetas[..., :-1], targets, thetas[..., -1]]).reshape(1, n_fits * k, -1)
    residuals = np.empty((design.shape[0], n_fits * k))
    passes.predict(design.rows, vectors, residuals)
    assert design.weights is not None
    counted = design.weights > 0
    return np.average(residuals[counted] ** 2, 0, design.weights[counted]).reshape(n_fits, k)
