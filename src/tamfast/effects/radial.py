"""Functions of the distance to centres: Gaussian, Matérn and thin-plate bases."""

import functools
import itertools
import math
from typing import Any

import numpy as np
import scipy.linalg

from .._kernels.basis import Basis, Pieces
from .._kernels.features import Layer, Radial
from ..data.memory import require_gram_memory
from ..data.threads import single_threaded_blas
from ..solvers.spectrum import Spectrum, Weight
from .arguments import choice, integer, number, seed_of, stated_weight, with_others
from .base import SAMPLE_ROWS, Effect, Training, evaluate


@functools.lru_cache(8)
def _matern_table(nu: float) -> Basis:
    """The Matérn correlation as a function of log z², in which it is smooth even at z = 0."""
    from scipy.special import kv

    start, stop, step, degree = -80.0, 15.0, 0.25, 9
    nodes = (1 + np.polynomial.chebyshev.chebpts1(degree + 1)) / 2
    z = np.exp((np.arange(start, stop, step) + step * nodes[:, None]) / 2)
    with np.errstate(all="ignore"):
        values = (z / 2) ** nu * kv(nu, z) * (2 / math.gamma(nu))
    values[~np.isfinite(values) | (z < math.exp((start + step) / 2))] = 1
    values[values < 1e-60] = 0
    table = np.linalg.solve(np.vander(nodes), values).T[:, :, None].copy()
    return Pieces(table, start, stop, (start, stop), False)


def _matern(centres: np.ndarray, gamma: float, nu: float) -> Basis:
    if nu % 1 != 0.5:
        return Radial(centres, "log", [1], 2 * nu * gamma, table=_matern_table(nu))
    p = int(nu)
    terms = [2**k * math.comb(p, k) / math.perm(2 * p, k) for k in range(p, -1, -1)]
    return Radial(centres, "decay", terms, 2 * nu * gamma)


def _checked_order(m: Any, n_inputs: int) -> int:
    """A thin plate is continuous only if its order is above half its dimension."""
    least = n_inputs // 2 + 1
    return max(least, 2) if m is None else integer(m, "m", least, least + 8)


def _thin_plate(centres: np.ndarray, m: int) -> Basis:
    """The functions of Wood (2003), then the monomials of degree 1 to m - 1."""
    d = centres.shape[1]
    require_gram_memory(math.comb(_checked_order(m, d) - 1 + d, d))
    exponents = [
        np.bincount(factors, minlength=d)
        for degree in range(1, m)
        for factors in itertools.combinations_with_replacement(range(d), degree)
    ]
    constant = 1 / (4**m * math.pi ** (d / 2) * math.factorial(m - 1))
    if d % 2:
        profile, power, constant = "power", 2 * m - d, constant * math.gamma(d / 2 - m)
    else:
        profile, power = "log", m - d // 2
        constant *= (-1) ** (power + 1) / math.factorial(power)
    polynomial = [constant] + [0] * power
    return Radial(centres, profile, polynomial, exponents=np.reshape(exponents, (-1, d)))


def _median_sharpness(points: np.ndarray) -> float:
    """One over the lower median of the squared distances between all pairs, or 1 if that is 0."""
    squares = sum((column - column[:, None]) ** 2 for column in points.T)
    middle = (len(points) ** 2 - 1) // 2
    return 1 / (float(np.partition(squares, middle, axis=None)[middle]) or 1.0)


def _spread(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Each the farthest from the earlier ones: a thin plate's error lies in its widest gaps."""
    if count >= len(points):
        return points
    # Rounded, so that a change of units cannot break a tie differently.
    columns, chosen = points.T.round(9), [int(rng.integers(len(points)))]
    gaps = np.full(len(points), np.inf)
    while len(chosen) < count:
        np.minimum(gaps, sum((x - x[chosen[-1]]) ** 2 for x in columns), out=gaps)
        gaps[chosen[-1]] = -1
        chosen.append(int(gaps.argmax()))
    return points[np.sort(chosen)]


class RadialBasis(Effect):
    """A function of the distance r to each of `n_centers` distinct training rows.

    See `Effect` for the other arguments.

    Parameters
    ----------
    gamma : float, optional
        The Gaussian is ``exp(-gamma r**2)``. By default, one over the median squared distance.
    nu : float, optional
        Use the Matérn correlation of this order, at ``r sqrt(2 nu gamma)``.
    kernel : {"matern", "tps"}
        ``"tps"`` is a thin-plate spline of order `m`. Polynomials below that degree are free,
        unless `ap_null` is the base-10 logarithm of their ridge penalty.
    others : str or list of str, optional
        Further inputs, as ``"x2|x3"`` or a list.
    penalty : float, "auto" or "kernel", optional
        ``"kernel"`` penalizes the function's norm in the kernel's space, with the weight `ap`:
        Nyström kernel ridge regression, which is exact when every row is a centre.
    """

    symbol = "rbf"
    needs_sample = True

    def __init__(
        self,
        column: Any,
        n_centers: int = 50,
        gamma: float | None = None,
        nu: float | None = None,
        kernel: str = "matern",
        *,
        m: int | None = None,
        ap_null: float | str | None = None,
        others: Any = None,
        seed: int = 42,
        **common: Any,
    ) -> None:
        self.is_thin_plate = choice(kernel, "kernel", ("matern", "tps")) == "tps"
        self.penalizes_norm = self.is_thin_plate or common.get("penalty") == "kernel"
        if common.get("penalty") == "kernel":
            del common["penalty"]
        if self.is_thin_plate:
            common["extrapolate"] = common.get("extrapolate") or "linear"
        super().__init__(with_others(column, others), **common)
        foreign = {"gamma": gamma, "nu": nu} if self.is_thin_plate else {"m": m, "ap_null": ap_null}
        if any(value is not None for value in foreign.values()):
            raise ValueError(f"kernel={kernel!r} takes neither {' nor '.join(foreign)}")
        self.n_centers, self.seed = integer(n_centers, "n_centers", 1, SAMPLE_ROWS), seed_of(seed)
        self.gamma = None if gamma is None else number(gamma, "gamma", 1e-30, 1e30)
        self.nu = None if nu is None else number(nu, "nu", 0.05, 30)
        self.order = _checked_order(m, len(self.columns))
        self.null_penalty = stated_weight(None, ap_null)

    def learn(self, training: Training) -> None:
        points, rng = training.sample(self.inputs()), np.random.default_rng(self.seed)

        def draw(count: int) -> np.ndarray:
            return points[np.sort(rng.choice(len(points), min(count, len(points)), replace=False))]

        self.centres = (
            _spread(points, self.n_centers, rng) if self.is_thin_plate else draw(self.n_centers)
        )
        require_gram_memory(len(self.centres) + self._n_monomials, 4)
        if self.gamma is None and not self.is_thin_plate:
            # tam-ml's median is of its first 1000 rows, so only up to there can it be matched.
            is_whole = self.rules.tam_compatible and len(points) <= 1000
            self.gamma = _median_sharpness(points if is_whole else draw(200))
        if self.penalizes_norm:
            self._diagonalize()

    @property
    def _n_monomials(self) -> int:
        d = len(self.columns)
        return math.comb(self.order - 1 + d, d) - 1 if self.is_thin_plate else 0

    @single_threaded_blas()
    def _diagonalize(self) -> None:
        """Finds the `mixing` of the centres' functions in which their norm is diagonal.

        It is applied to each row and not to the Gram, whose rounding would swamp the small norms.
        """
        size = len(self.centres)
        at_centres = evaluate(self._unmixed(), self.centres)
        norms, allowed = at_centres[:, :size], None
        if self.is_thin_plate:
            allowed = scipy.linalg.null_space(np.vstack([np.ones(size), at_centres[:, size:].T]))
            norms = allowed.T @ norms @ allowed
        values, vectors = np.linalg.eigh(norms)
        kept = values > 1e-14 * np.abs(at_centres[:, :size]).sum(axis=1).max()
        mixing = vectors[:, kept] if allowed is None else allowed @ vectors[:, kept]
        self.norms = values[kept]
        if not kept.any():
            mixing, self.norms = np.zeros((size, 1)), np.ones(1)
        # tam-ml's ridge floor is on orthonormal coordinates.
        if not (self.rules.tam_compatible and self.is_thin_plate):
            mixing, self.norms = mixing / np.sqrt(self.norms), np.ones(len(self.norms))
        self.mixing = scipy.linalg.block_diag(mixing, np.eye(self._n_monomials))

    @property
    def n_coefs(self) -> int:
        return self.mixing.shape[1] if self.penalizes_norm else len(self.centres)

    def _unmixed(self) -> Basis:
        if self.is_thin_plate:
            return _thin_plate(self.centres, self.order)
        assert self.gamma is not None
        if self.nu is None:
            return Radial(self.centres, "gauss", [1], self.gamma)
        return _matern(self.centres, self.gamma, self.nu)

    def compiled(self) -> Basis:
        return Layer(self._unmixed(), self.mixing) if self.penalizes_norm else self._unmixed()

    def spectrum(self, weight: Weight) -> Spectrum:
        if not self.is_thin_plate:
            return super().spectrum(weight)
        diagonals = scipy.linalg.block_diag(self.norms, np.ones(self._n_monomials))
        null = self.rules.unstated_weight
        if isinstance(self.null_penalty, float):
            null = self.null_penalty
        elif (self.null_penalty is None and not self.rules.tam_compatible) or not self._n_monomials:
            return Spectrum(None, diagonals[:1], (weight,))
        return Spectrum(None, diagonals, (weight, null))
