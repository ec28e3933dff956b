"""P values of an additive model's terms, from its Grams.

A test that used a term's own chosen penalty would be too ready to reject, since the data chose it.
So the term enters unpenalized, beside the others as they were fitted. Its smoothest 1, 2, 4, ...
coordinates each give an F test, which keeps the power of few degrees of freedom, and the Cauchy
rule of Liu and Xie (2020) joins these. A term with equal penalties, or none, has just one F test.
"""

import numpy as np

from ...data.threads import Split, single_threaded_blas
from ..factored import scaled_coordinates
from ..plan import Plan
from ..smoothing import GramStack
from ..triangles import invert_triangle, qr_triangle
from .noise import Noise

# Added to a unit diagonal, it lets Cholesky pass through dependent coordinates.
_RIDGE = 1e-11


def _roughness(plan: Plan) -> np.ndarray:
    """Each coordinate's penalty, with weights that do not depend on the data."""
    roughness = np.zeros(len(plan.order))
    relative = plan.diagonals / plan.diagonals.max(axis=1, initial=1e-300, keepdims=True)
    roughness[plan.penalized] = plan.stated + relative.sum(axis=0)
    return roughness


def _nested_sizes(roughness: np.ndarray) -> list[int]:
    """Counts of ascending coordinates that at least double and split no tie, then all of them."""
    sizes = [0]
    for size in np.flatnonzero(np.diff(roughness) > 1e-6 * roughness[1:]) + 1:
        if 2 * sizes[-1] <= size <= 0.75 * len(roughness):
            sizes.append(int(size))
    return [*sizes[1:], len(roughness)]


def _gains(
    products: np.ndarray, squares: np.ndarray, penalties: np.ndarray, own: np.ndarray
) -> tuple[np.ndarray, ...]:
    """What each of the `own` coordinates in turn takes off the RSS, and whether it is new.

    `products` is (groups, p + 1, p + 1), the target last. `squares` is its diagonal before any
    cancellation, which sets its rounding.
    """
    p = products.shape[1] - 1
    order = np.concatenate([np.setdiff1d(np.arange(p), own), own])
    is_active, added = np.isfinite(penalties[:, order]), penalties[:, order]
    added[~is_active] = added[:, p - len(own) :] = 0
    sizes = squares[:, order] + added
    scales = np.where(is_active & (sizes > 0), sizes, np.inf) ** -0.5
    systems = products[:, order[:, None], order] * scales[:, None] * scales[..., None]
    systems[:, np.arange(p), np.arange(p)] += added * scales**2 + _RIDGE
    lowers = np.linalg.cholesky(systems)
    whiteners = np.array([invert_triangle(lower.T).T[p - len(own) :] for lower in lowers])
    is_new = _RIDGE * np.einsum("gij,gij->gi", whiteners, whiteners) < 0.5
    gains = np.einsum("gij,gj->gi", whiteners, products[:, order, -1] * scales) ** 2
    return gains * is_new, is_new


def _gains_by_factor(
    scaled: tuple[np.ndarray, ...], penalties: np.ndarray, own: np.ndarray
) -> tuple[np.ndarray, ...]:
    """As `_gains`, from one group's `scaled_coordinates`. Their rounding serves as the ridge."""
    columns, roundings, scale = scaled
    others = np.setdiff1d(np.flatnonzero(np.isfinite(penalties)), own)
    order = np.concatenate([others, own, [-1]])
    added = roundings[order] / 3
    ridge = added[:-1, None].copy()
    added[: len(others)] += np.sqrt(penalties[others]) * scale[others]
    triangle = qr_triangle(np.vstack([columns[:, order], np.diag(added)]))
    parts = ridge * invert_triangle(triangle[:-1, :-1])[:, len(others) :]
    is_new = np.einsum("ij,ij->j", parts, parts) < 0.5
    return (triangle[len(others) : -1, -1] / scale[-1]) ** 2 * is_new, is_new


@np.errstate(all="ignore")
def _joined_tests(
    gains: np.ndarray, dfs: np.ndarray, variance: np.ndarray, noise_df: np.ndarray
) -> np.ndarray:
    """`gains` and `dfs` are (groups, nested tests)."""
    from scipy.special import fdtrc

    is_test = np.diff(dfs, prepend=0) > 0
    p_values = fdtrc(dfs, noise_df, gains / dfs / variance)
    n_tests = is_test.sum(axis=1)
    # One test that fits too well must not hide another's evidence.
    joined = np.where(n_tests[:, None] > 1, p_values.clip(max=0.99), p_values)
    return np.arctan2(1, (1 / np.tan(np.pi * joined)).sum(axis=1, where=is_test) / n_tests) / np.pi


@single_threaded_blas()
def term_p_values(plan: Plan, sums: GramStack, penalties: np.ndarray, noise: Noise) -> np.ndarray:
    """(groups, terms after the intercept), of each term being zero. NaN if it adds no direction."""
    transform, roughness, terms = plan.transform(), _roughness(plan), plan.coordinates[1:-1]
    crosses = sums.crosses
    out = np.full((len(crosses), len(terms)), np.nan)

    def work(slot: int, first: int, last: int) -> None:
        groups = slice(first, last)
        products = transform.T @ crosses[groups] @ transform
        squares = crosses[groups].diagonal(axis1=1, axis2=2) @ transform**2
        factored = (
            [g for g in range(first, last) if sums.has_factor(g)] if sums.factors.size else []
        )
        scaled = [scaled_coordinates(transform, *sums.factor(g)) for g in factored]
        for term, span in enumerate(terms):
            own = span.start + np.argsort(roughness[span], kind="stable")
            if len(own):
                ends = np.array(_nested_sizes(roughness[own])) - 1
                gains, is_new = _gains(products, squares, penalties[groups], own)
                for g, each in zip(factored, scaled, strict=True):
                    gains[g - first], is_new[g - first] = _gains_by_factor(each, penalties[g], own)
                nested = gains.cumsum(axis=1)[:, ends], is_new.cumsum(axis=1)[:, ends]
                out[groups, term] = _joined_tests(
                    *nested, noise.variance[groups, None], noise.df[groups, None]
                )

    cost = len(terms) * (5000 + plan.width**2 * (20 + plan.width / 30))
    Split(0, len(crosses), len(crosses) * cost).run(work)
    return out
