"""The exact error of a penalized fit when the truth is known."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data import passes
from ..data.arrays import as_numbers, is_frame, is_sparse
from ..data.design import Design
from ..data.memory import require_memory
from ..data.threads import single_threaded_blas
from ..solvers.inference.posterior import Posterior
from ..solvers.least_squares.fits import fit_sums
from ..solvers.least_squares.lasting import lasting_sums
from ..solvers.penalty import read_penalties


@dataclass(frozen=True)
class BiasVariance:
    """The expected squared error of predictions, in its three parts, along a path of penalties.

    Attributes
    ----------
    penalties, edf : array (p,)
    pointwise_bias, pointwise_variance : array (p, m)
        At each test point: the expected prediction less the truth, and the prediction's variance.
    noise : float
        The variance of a new observation of unit weight.
    """

    penalties: np.ndarray
    edf: np.ndarray
    pointwise_bias: np.ndarray
    pointwise_variance: np.ndarray
    noise: float

    @property
    def squared_bias(self) -> np.ndarray:
        """(p,), the mean over the test points."""
        return np.mean(self.pointwise_bias**2, axis=1)

    @property
    def variance(self) -> np.ndarray:
        """(p,), the mean over the test points."""
        return self.pointwise_variance.mean(axis=1)

    @property
    def total(self) -> np.ndarray:
        """``squared_bias + variance + noise``."""
        return self.squared_bias + self.variance + self.noise

    @property
    def best_penalty(self) -> float:
        """The one of `penalties` with the least `total`."""
        return float(self.penalties[np.argmin(self.squared_bias + self.variance)])


@single_threaded_blas()
def bias_variance(
    X: Any,
    truth: Any,
    noise_sd: float,
    penalties: Any,
    *,
    X_test: Any = None,
    truth_test: Any = None,
    penalty: Any = 1.0,
    sample_weight: Any = None,
    fit_intercept: bool = True,
) -> BiasVariance:
    """Split the expected test error of ``tf.solve(X, y, each * penalty)``, with no simulation.

    The expectation is over y = truth + noise, for fixed X and independent noise of variance
    ``noise_sd**2 / sample_weight``. X is read once; each penalty then costs O(d^3 + m d^2) for m
    test points.

    Parameters
    ----------
    X : array (n, d), numeric frame or SciPy sparse matrix
    truth : callable or array (n,)
        The true function, called on X and on `X_test`, or its values on X. It need not be linear.
    noise_sd : float
    penalties : array (p,)
    X_test : like X, optional
        By default X itself.
    truth_test : array (m,), optional
        The true values on `X_test`, when `truth` is an array.
    penalty : number, array (d,) or array (d, d)
        What `penalties` multiply.

    Examples
    --------
    >>> import tamfast as tf
    >>> split = tf.bias_variance([[-1], [1]], lambda X: 2 * X[:, 0], 1.0, [0.0, 1.0])
    >>> split.squared_bias.round(6), split.variance.round(6)
    (array([0., 1.]), array([1.   , 0.625]))
    """
    multiples = read_penalties(penalties, "penalties")
    if not 0 <= noise_sd < np.inf:
        raise ValueError(f"noise_sd must be finite and not negative, not {noise_sd}")
    if (truth_test is not None) != (X_test is not None and not callable(truth)):
        raise ValueError(
            "pass truth_test if, and only if, there is an X_test and truth is an array"
        )
    train = _open(X, truth, sample_weight)
    if X_test is None:
        test = _open(X, train.y)
    else:
        test = _open(X_test, truth if callable(truth) else truth_test, names=train.names)
    test.require_columns(train.rows.n_columns)
    n_points, penalty = test.shape[0], as_numbers(penalty, "penalty")
    require_memory(16 * len(multiples) * n_points, "the result", "use fewer test points")
    if penalty.ndim == 0 and train.rows.n_columns > train.shape[0]:
        train, test = _in_row_space(train, test, fit_intercept)

    sums, d = lasting_sums(train), train.rows.n_columns
    factor, points = sums.centred_factor(fit_intercept)[:d, :d], test.rows_with(None, None)
    shifts = np.append(sums.mean[:d] * fit_intercept, 0)[None]
    roots = np.zeros((1, len(factor) + 1, d + 1))
    roots[0, -1, -1] = fit_intercept / np.sqrt(sums.total_weight)
    edf, (bias, variance) = np.empty(len(multiples)), np.empty((2, len(multiples), n_points))
    for i, multiple in enumerate(multiples):
        fits = fit_sums(sums, multiple * penalty, bool(fit_intercept))
        system = fits.answer(0).system
        root = system.root()
        roots[0, :-1, :-1] = factor @ root @ root.T
        passes.predict(points, fits.thetas, bias[i])
        variance[i] = Posterior(roots, shifts).variances(points, test.shape)
        edf[i] = system.edf() + fit_intercept
    noise = float(noise_sd) ** 2
    bias -= np.asarray(test.y)
    variance *= noise
    return BiasVariance(multiples, edf, bias, variance, noise)


def _open(X: Any, truth: Any, sample_weight: Any = None, names: list[Any] | None = None) -> Design:
    if callable(truth):
        truth = truth(X if is_frame(X) or is_sparse(X) else as_numbers(X, "X"))
    design = Design(X, truth, sample_weight, names=names)
    design.require_one_problem("bias_variance")
    if not design.single_target:
        raise ValueError(f"truth must give one value per row, not the shape {np.shape(truth)}")
    design.check_values()
    return design


def _in_row_space(train: Design, test: Design, fit_intercept: bool) -> tuple[Design, Design]:
    """Rotated onto the span of the training rows, outside which a ridge fit has no coefficient."""
    (n,), d = train.shape, train.rows.n_columns
    require_memory(32 * n * d, f"a dense copy of the {n:,} x {d:,} design")
    block = passes.dense_block(train.rows, 0, n)[:, :d]
    origin = block[0] * fit_intercept
    _, values, directions = np.linalg.svd(block - origin, full_matrices=False)
    directions = directions[values > 1e-13 * values[0]]
    rotation = np.column_stack([directions, -directions @ origin])[None]

    def rotate(design: Design) -> Design:
        out = np.empty((*design.shape, len(directions)))
        passes.predict(design.rows_with(None, None), rotation, out)
        return Design(out, design.y, design.weights)

    return rotate(train), rotate(test)
