"""Threaded passes over any row source.

Z is [design, targets, ones], `width` columns in all, less a shift near the columns' means.
Partial results are added in a fixed order, so a result depends only on the thread count.
"""

import numpy as np
from scipy.linalg import lapack

from .._kernels import passes as kernel
from .._kernels.predict import Prediction
from .._kernels.source import Rows
from .memory import require_gram_memory, room_for
from .progress import Advance
from .threads import MOST_THREADS, Split

_GRAIN = 256


def _split(
    rows: Rows, problem: int | None, row_cost: float, most_threads: int = MOST_THREADS
) -> Split:
    """For a compiled pass."""
    start, stop = (0, rows.n_positions) if problem is None else rows.span(problem)
    cost = (stop - start) * row_cost
    return Split(start, stop, cost, grain=_GRAIN, most_threads=most_threads, is_compiled=True)


def estimate_shifts(rows: Rows, centre: bool = True) -> np.ndarray:
    """(problems, width): zeros, or to `centre`, the dense columns' means over a few rows."""
    shifts = np.zeros((rows.n_problems, rows.width))
    if centre:
        cost = rows.n_problems * 40 * rows.read_cost
        Split(0, rows.n_problems, cost).run(kernel.Shifts(rows, shifts))
    return shifts


def cross_products(
    rows: Rows, shifts: np.ndarray, progress: Advance | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Each problem's Z'WZ, (problems, width, width), and its count of rows with weight."""
    width, n_problems = rows.width, rows.n_problems
    require_gram_memory(width, n_problems)
    # Every thread but the first needs a matrix of its own; they may take half of what is spare.
    reserved = n_problems + 2
    spare = room_for(reserved + 2 * MOST_THREADS, 8 * width * width) - reserved
    split = _split(rows, None, rows.gram_cost, 2 + spare // 2)
    crosses, counts = np.zeros((n_problems, width, width)), np.zeros(n_problems)
    # A cache line to spare holds the count, clear of the next thread's sums.
    spares = np.zeros((split.n_threads - 1, width * width + 8))
    task = kernel.CrossProducts(rows, shifts, crosses, counts, spares, split.edges)
    split.run(task, progress)
    task.finish()
    return crosses, counts


def predict(rows: Rows, vectors: np.ndarray, out: np.ndarray) -> bool:
    """Writes Zv, unshifted, to `out` (rows, q), for `vectors` (problems, q, width).

    Rows in no group are left as they were. Returns whether every value written is finite.
    """
    task, n_vectors = Prediction(rows, np.ascontiguousarray(vectors, float), out), vectors.shape[1]
    _split(rows, None, rows.read_cost * (0.3 + n_vectors / 5) + n_vectors / 4).run(task)
    return task.is_finite


def product(
    rows: Rows, vectors: np.ndarray, shift: np.ndarray | None = None, problem: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Z'WZv (q, width) and v'Z'WZv (q,) for `vectors` (q, width), by way of Zv.

    Unlike a product with the Gram, these keep their digits when Zv is a small residual.
    """
    vectors = np.ascontiguousarray(vectors, dtype=np.float64)
    split = _split(rows, problem, rows.read_cost * (1 + len(vectors) / 4))
    parts = np.zeros((split.n_threads, len(vectors), rows.width + 1))
    split.run(kernel.Products(rows, shift, vectors, parts))
    total = parts.sum(axis=0)
    return total[:, :-1], total[:, -1]


def exact_product(
    rows: Rows, vectors: np.ndarray, shift: np.ndarray, problem: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """As `product` in double-double, except that `vectors` multiply the unshifted columns.

    For the rows of a `Design`: the kernel does not read the runs of a spline.
    """
    vectors = np.ascontiguousarray(vectors, dtype=np.float64)
    split = _split(rows, problem, rows.read_cost * (1 + len(vectors)))
    parts = np.zeros((split.n_threads, len(vectors), 2, rows.width + 1))
    split.run(kernel.Products(rows, None, vectors, parts))
    total = np.empty((len(vectors), rows.width + 1))
    kernel.round_exact_products(parts, shift, total)
    return total[:, :-1], total[:, -1]


def dense_block(
    rows: Rows, start: int, stop: int, shift: np.ndarray | None = None, *, weighted: bool = False
) -> np.ndarray:
    """Z, or sqrt(W) Z, at these positions: (stop - start, width) in Fortran order."""
    columns = np.empty((rows.width, stop - start))
    kernel.Columns(rows, shift, weighted, start, columns)(0, start, stop)
    return columns.T


def _merge_triangles(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return lapack.dtpqrt(len(second), min(len(first), 32), first, second, overwrite_a=True)[0]


def triangular_factor(rows: Rows, shift: np.ndarray, problem: int = 0) -> np.ndarray:
    """R (width, width) of the QR factorization of sqrt(W) Z.

    Leaves of rows are merged as a binary tree, so that rounding does not grow with the rows.
    """
    width = rows.width
    leaf_rows = max(16384, 32 * width)
    start, stop = rows.span(problem)
    split = Split(start, stop, (stop - start) * (rows.read_cost + 0.15 * width**2), grain=_GRAIN)
    # Each thread's triangles with their row counts, which at least halve from one to the next.
    stacks: list[list[tuple[np.ndarray, int]]] = [[] for _ in range(split.n_threads)]

    def work(slot: int, start: int, stop: int) -> None:
        stack = stacks[slot]
        for first in range(start, stop, leaf_rows):
            last = min(first + leaf_rows, stop)
            is_open = stack and stack[-1][1] < leaf_rows
            triangle, count = stack.pop() if is_open else (np.zeros((width, width), order="F"), 0)
            kernel.Triangle(rows, shift, triangle.T)(0, first, last)
            count += last - first
            while stack and stack[-1][1] < 2 * count:
                earlier, earlier_count = stack.pop()
                triangle, count = _merge_triangles(earlier, triangle), count + earlier_count
            stack.append((triangle, count))

    split.run(work)
    triangles = [triangle for stack in stacks for triangle, _ in stack]
    total = triangles.pop() if triangles else np.zeros((width, width))
    while triangles:
        total = _merge_triangles(triangles.pop(), total)
    return total
