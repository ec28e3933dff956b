"""The mergeable summary of a set of rows."""

import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..data.chunks import naming
from ..data.design import Design
from ..data.progress import progress_bar
from ..solvers.least_squares.fits import fit_sums
from ..solvers.least_squares.lasting import lasting_sums, merge_lasting
from ..solvers.least_squares.running import RunningSums
from ..solvers.sums import Sums
from .solution import Solution
from .solve import open_problem


class Gram:
    """All that least squares needs of some rows, in O(d^2) numbers. `tf.gram` makes one.

    ``a + b`` is the Gram of both sets of rows, and ``0.99 * g`` scales every weight, which
    forgets. Grams never change, and they pickle.
    """

    # Makes NumPy leave ``np.float64(0.99) * gram`` to `__rmul__`.
    __array_ufunc__ = None

    def __init__(self, sums: Sums, single_target: bool, feature_names: list[Any] | None) -> None:
        self._sums, self._single_target, self.feature_names = sums, single_target, feature_names

    @classmethod
    def from_chunks(cls, chunks: Iterable[tuple[Any, ...]], *, progress: bool = False) -> "Gram":
        """The Gram of all the rows of `chunks`, read once, in O(d^2) memory.

        Parameters
        ----------
        chunks : iterable of (X, y) or (X, y, sample_weight)
            Each as in `tf.gram`, but it may be empty or have no weight. Frames are matched by
            column name. No chunk is kept, so a reader may reuse its buffers.
        progress : bool
            Whether to show the rows done.

        Examples
        --------
        >>> import tamfast as tf
        >>> chunks = [([[1], [2]], [2, 3]), ([[3]], [5])]
        >>> tf.Gram.from_chunks(chunks).solve().coef.round(6)
        array([1.5])
        """
        running, names = None, None
        with progress_bar(progress, "gram", None, "rows") as advance:
            for index, chunk in enumerate(chunks):
                with naming(f"chunk {index}"):
                    design = open_chunk(chunk, names)
                    if design.shape[0] == 0:
                        continue
                    shape = design.rows.n_columns, design.rows.n_targets
                    if running is None:
                        running = RunningSums(design.rows.n_columns, design.rows.width)
                        first_shape, single_target = shape, design.single_target
                    if shape != first_shape:
                        raise ValueError(
                            f"it has {shape} columns and targets, but earlier chunks {first_shape}"
                        )
                    names = names or design.names
                    running.add(design)
                advance(design.shape[0])
        if running is None or running.total().count == 0:
            raise ValueError("the chunks hold no rows with weight")
        return cls(running.total(), single_target, names)

    @property
    def n_columns(self) -> int:
        return self._sums.n_columns

    @property
    def n_rows(self) -> float:
        """The rows of positive weight, scaled by any forgetting."""
        return self._sums.count

    @property
    def total_weight(self) -> float:
        return self._sums.total_weight

    @property
    def form(self) -> str:
        """``"cross-products"``, or ``"factor"`` where those would have lost digits."""
        return "factor" if self._sums.is_factor else "cross-products"

    @property
    def xtx(self) -> np.ndarray:
        """X'WX, (d, d), not centred."""
        return self._sums.centred(False)[: self.n_columns, : self.n_columns]

    @property
    def xty(self) -> np.ndarray:
        """X'Wy, (d,) or (d, k), not centred."""
        products = self._sums.centred(False)[: self.n_columns, self.n_columns :]
        return products[:, 0] if self._single_target else products

    def solve(self, penalty: Any = 0.0, *, fit_intercept: bool = True) -> Solution:
        """As `tf.solve` on the rows, but without them to refine against."""
        fits = fit_sums(self._sums_to_fit(), penalty, bool(fit_intercept))
        return Solution(fits, self._single_target, self.feature_names)

    def _sums_to_fit(self) -> Sums:
        if not self.total_weight > 0:
            raise ValueError("this Gram holds no rows with weight")
        return self._sums

    def _aligned(self, other: "Gram") -> Sums:
        """The other's sums with its columns in this one's order."""
        own, sums = self._sums, other._sums
        if (own.n_columns, len(own.shift)) != (sums.n_columns, len(sums.shift)):
            raise ValueError(f"cannot add Grams of different shapes: {self!r} and {other!r}")
        names, others = self.feature_names, other.feature_names
        if names is None or others is None or names == others:
            return sums
        _require_same_columns(names, others)
        position = {name: j for j, name in enumerate(others)}
        return sums.reordered([position[name] for name in names])

    def __add__(self, other: "Gram") -> "Gram":
        if not isinstance(other, Gram):
            return NotImplemented
        sums = merge_lasting(self._sums, self._aligned(other))
        single_target = self._single_target and other._single_target
        return Gram(sums, single_target, self.feature_names or other.feature_names)

    def __radd__(self, other: int) -> "Gram":
        """Lets ``sum(grams)`` start from its zero."""
        return self if isinstance(other, int) and other == 0 else NotImplemented

    def __mul__(self, multiple: float) -> "Gram":
        if not isinstance(multiple, numbers.Real):
            return NotImplemented
        if not 0 <= multiple < np.inf:
            raise ValueError(
                f"a Gram scales by a finite number that is not negative, not {multiple}"
            )
        return Gram(self._sums.scaled(float(multiple)), self._single_target, self.feature_names)

    __rmul__ = __mul__

    def __repr__(self) -> str:
        n_targets = len(self._sums.shift) - self.n_columns - 1
        return (
            f"<Gram: {self.n_rows:,.10g} rows, {self.n_columns} column(s), "
            f"{n_targets} target(s), as {self.form}>"
        )


def _require_same_columns(names: list[Any], others: list[Any]) -> None:
    if set(names) != set(others):
        raise ValueError(f"cannot add Grams of different columns: {names} and {others}")


def open_chunk(chunk: Any, names: list[Any] | None = None) -> Design:
    """One piece of a larger problem, with a frame's columns in the order of `names`."""
    if not isinstance(chunk, tuple | list) or len(chunk) not in (2, 3) or chunk[1] is None:
        raise TypeError("a chunk must be a tuple (X, y) or (X, y, sample_weight)")
    design = Design(*chunk, allow_empty=True)
    design.require_one_problem("gram")
    if names is None or design.names in (None, names):
        return design
    _require_same_columns(names, design.names or [])
    return Design(*chunk, names=names, allow_empty=True)


def gram_of(design: Design) -> Gram:
    """The Gram of one problem, which may have no rows with weight."""
    return Gram(lasting_sums(design), design.single_target, design.names)


def gram(X: Any, y: Any, sample_weight: Any = None) -> Gram:
    """Sum the rows into a `Gram`, in one threaded pass with no copy of X.

    Ill-conditioned rows are read again, and kept as a factor. The arguments are as in `tf.solve`,
    for one problem.

    Examples
    --------
    >>> import tamfast as tf
    >>> total = tf.gram([[1], [2]], [2, 3]) + tf.gram([[3]], [5])
    >>> total.solve().coef.round(6)
    array([1.5])
    """
    design = open_problem(X, y, sample_weight)
    design.require_one_problem("gram")
    result = gram_of(design)
    if result.n_rows == 0:
        design.check_values()
    return result
