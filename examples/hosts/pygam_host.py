"""pyGAM with its penalized solve handed to tamfast. Run it to see the speed-up."""

import warnings

import numpy as np
import pygam
from timing import compare

import tamfast as tf

# What pyGAM adds to the penalty's diagonal.
RIDGE = np.sqrt(np.finfo(float).eps)


def root_of(matrix):
    """R with R R' = matrix, without the directions that are only rounding."""
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.sqrt(np.where(values > 1e-12 * values[-1], values, 0))


class TamfastSolver:
    """Put before a pyGAM class: each step sums the sparse design, in place of a dense QR."""

    def _pirls(self, X, Y, weights):
        design = self._modelmat(X)
        self.coef_ = self._initial_estimate(Y, design).ravel()
        for _ in range(self.max_iter):
            # The names `y`, `mu` and `diff` are the ones that pyGAM's callbacks look for.
            linear = self._linear_predictor(modelmat=design)
            mu = self.link.mu(linear, self.distribution)
            roots = self._W(mu, weights, Y).diagonal()
            usable = self._mask(roots)
            self._on_loop_start({"self": self, "y": Y[usable], "mu": mu[usable]})
            working = np.where(usable, self._pseudo_data(Y, linear, mu), 0)
            xtx, xty = tf.cross_products(design, working, np.where(usable, roots, 0) ** 2)
            penalty = self._P() + (self._C() if self.terms.hasconstraint else 0)
            penalty = penalty.toarray() + RIDGE * np.eye(design.shape[1])
            coef = tf.solve_products(xtx, xty, penalty)
            # On the fitted values: the coefficients of overlapping bases are not determined.
            diff = np.linalg.norm(design @ coef - linear) / np.linalg.norm(design @ coef)
            self.coef_ = coef
            self._on_loop_end({"self": self, "diff": diff})
            if diff < self.tol:
                break
        else:
            warnings.warn("the fit did not converge", tf.ConvergenceWarning, stacklevel=3)
        # pyGAM takes the covariance as B B', and the degrees of freedom as the trace of U1 U1'.
        root = root_of(xtx)
        B = tf.solve_products(xtx, root, penalty).T
        self._estimate_model_statistics(Y, design, B=B, weights=weights, U1=root_of(root.T @ B))


class LinearGAM(TamfastSolver, pygam.LinearGAM):
    pass


class PoissonGAM(TamfastSolver, pygam.PoissonGAM):
    pass


def make_data(n_rows):
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(n_rows, 4))
    return X, rng.poisson(np.exp(1 + np.sin(6 * X[:, 0]) + X[:, 1] ** 2))


if __name__ == "__main__":
    X, y = make_data(100_000)
    compare(
        "pyGAM",
        lambda: pygam.LinearGAM().fit(X, y),
        lambda: LinearGAM().fit(X, y),
        lambda model: model.predict(X),
    )
