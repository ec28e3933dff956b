"""Three fits that run tamfast's kernels in this package's own threads.

Arrays are float64. Each result has one row per fit: the coefficients, then the intercept.
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

import tamfast as tf

from . import calls

N_THREADS = 4


def in_threads(function, items):
    with tf.single_threaded_blas(), ThreadPoolExecutor(N_THREADS) as pool:
        return list(pool.map(function, items))


def sum_rows(X, y, weights=None):
    """Each thread sums a share of the rows. Sums about the same shift add up."""
    shift = calls.choose_shift(X, y, weights)
    size = -(-len(X) // N_THREADS)
    shares = [slice(first, first + size) for first in range(0, len(X), size)]

    def sum_share(rows):
        return calls.gram(X[rows], y[rows], None if weights is None else weights[rows], shift)

    return shift, sum(in_threads(sum_share, shares))


def ridge(X, y, penalties, weights=None):
    shift, cross = sum_rows(X, y, weights)

    def fit(penalty):
        try:
            return calls.solve(cross, shift, penalty)[0]
        except calls.Untrusted:
            solution = tf.solve(X, y, penalty, sample_weight=weights)
            return np.append(solution.coef, solution.intercept)

    return np.array(in_threads(fit, penalties))


def lasso(X, y, alphas):
    shift, cross = sum_rows(X, y)
    moments = cross / cross[-1, -1]
    covariance = moments[:-1, :-1] - np.outer(moments[-1, :-1], moments[-1, :-1])
    mean = (shift + moments[-1])[:-1]

    def fit(alpha):
        coef = calls.lasso(covariance, alpha)
        return np.append(coef, mean[-1] - mean[:-1] @ coef)

    return np.array(in_threads(fit, alphas))


def sgd(X, y, seeds, epochs=20):
    variance = X.var(axis=0)
    centre, gain = X.mean(axis=0), 1 / np.where(variance > 0, variance, np.inf)

    def fit(seed):
        rng, theta = np.random.default_rng(seed), np.zeros(X.shape[1] + 1)
        for epoch in range(1, epochs + 1):
            step = 0.5 / (len(theta) * epoch**2)
            calls.sgd_epoch(X, y, rng.permutation(len(X)), centre, gain, step, theta)
        return theta

    return np.array(in_threads(fit, seeds))
