"""Probes that tell whether a row obeys the dependence among a singular fit's columns.

The data say nothing about the prediction at a row that does not. A probe is an irregular mixture
of the null vectors, scaled so that its product with any row like the fitted ones is below 1.
"""

import numpy as np

from ..least_squares.answer import Answer
from ..least_squares.factorization import Factorization
from ..plan import Plan
from ..smoothing import GramStack
from ..triangles import column_norms

# A row may miss one mixture by chance, but not two.
N_PROBES = 2
# A departure below this share of the columns' spread is rounding, as of a copy in float32.
_NEGLIGIBLE = 1e-5


def _mixtures(size: int) -> np.ndarray:
    return np.cos(np.sqrt(np.arange(2, 2 + N_PROBES))[:, None] * np.arange(1.0, size + 1) ** 2)


def probe_columns(answer: Answer, shift: np.ndarray) -> np.ndarray:
    """(probes, columns), for rows less `shift`. Zero on the columns outside the dependence."""
    system = answer.system
    assert isinstance(system, Factorization)
    triangle, order, relations = system.triangle, system.order, system.relations
    assert order is not None and relations is not None
    norms = column_norms(np.hstack([triangle, triangle @ relations]))
    slack = _NEGLIGIBLE * norms / np.sqrt(answer.total_weight or 1)
    slack += 1e-14 * np.sqrt(answer.count) * np.abs(shift[order]) + 1e-200
    mixtures = _mixtures(relations.shape[1])
    mixtures /= np.abs(mixtures).sum(axis=1, keepdims=True)
    mixtures /= slack[: system.rank] @ np.abs(relations) + slack[system.rank :]
    return np.hstack([-mixtures @ relations.T, mixtures])[:, order.argsort()]


def probe_terms(plan: Plan, sums: GramStack, penalties: np.ndarray) -> np.ndarray | None:
    """(groups, probes, width) on the Grams' shifted columns; None if nothing was dropped."""
    free = plan.order[: -1 - len(plan.stated)]
    is_dropped = np.isinf(penalties[:, free, None])
    if not is_dropped.any():
        return None
    transform, totals = plan.transform()[:, free], sums.crosses[:, -1, -1:]
    totals = np.where(totals > 0, totals, 1)
    # Each coordinate's mean square, as the rank cut measures it.
    squares = sums.crosses.diagonal(axis1=1, axis2=2) / totals + (1e-9 * sums.shifts) ** 2
    squares = squares @ transform**2
    scaled = transform * np.where(squares > 0, squares, 1)[:, None] ** -0.5
    products = scaled.swapaxes(1, 2) @ sums.crosses @ scaled / totals[..., None]
    # A null vector takes any values on the dropped coordinates; the kept ones cancel those.
    systems = np.where(is_dropped, np.eye(len(free)), products)
    nulls = np.linalg.solve(systems, is_dropped * _mixtures(len(free)).T)
    sizes, left = np.abs(nulls).sum(axis=1), np.abs((nulls * (products @ nulls)).sum(axis=1))
    # What the rank cut let pass may all lie in one row.
    slack = _NEGLIGIBLE * sizes + 3 * np.sqrt(sums.counts[:, None] * (left + 1e-15 * sizes**2))
    return (scaled @ nulls / np.where(slack > 0, slack, 1)[:, None]).swapaxes(1, 2)
