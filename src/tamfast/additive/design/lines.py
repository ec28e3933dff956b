"""Straight lines that nearly repeat one another, or the unpenalized part of another term.

Cross-products square the condition number, which the raw powers of a year cannot afford. They are
enough for a group whose every line either stands clear of the rest or repeats it exactly.
"""

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...solvers.plan import Plan
from ...solvers.smoothing import GramStack, smooth
from ...solvers.spectrum import Spectrum
from ...solvers.triangles import pivoted_cholesky, semidefinite_root, solve_triangle

# A line stands clear if the rest leave this share of its square, or its stated penalty adds it.
_CLEAR = 1e-7
# Beside an exact repeat, which they would blur, all directions must keep this share.
_SHARP = 1e-4
# In cross-products that were enough, a direction with less than this share is an exact repeat.
_EXACT = 1e-10
# A column's rounding, as shares of its size before any centring and of its spread.
_SIZE_ROUNDING, _SPREAD_ROUNDING = 1e-15, 1e-13


def _unpenalized(count: int, basis: np.ndarray | None = None) -> Spectrum:
    return Spectrum(basis, np.zeros((0, count)), ())


class Doubt(NamedTuple):
    """Of lines that do not stand clear."""

    # (groups, width), on the unshifted columns: an irregular mixture of those lines, less what the
    # rest can make of it. Its values are rounding only if they are all exact repeats.
    directions: np.ndarray
    # Whether even an exact repeat is blurred, by weak directions or by the solver's order.
    is_blurred: np.ndarray


class Lines:
    """The `columns` and `coordinates` of the `line_terms` of a plan.

    `origins` (groups, width) is how far scaling moved each column. ``condition_numbers()`` gives
    what magnifies the rounding of each one's basis.
    """

    def __init__(
        self, plan: Plan, origins: np.ndarray, condition_numbers: Callable[[], np.ndarray]
    ) -> None:
        self.plan, self._origins, self._condition_numbers = plan, origins, condition_numbers
        stated, own = np.zeros(len(plan.order)), [plan.terms[term] for term in plan.line_terms]
        stated[plan.penalized] = plan.stated
        self.coordinates = np.flatnonzero(plan.is_line)
        self.columns = np.array([at + i for at, s in own for i in range(s.n_coordinates)], np.intp)
        self._stated = stated[self.coordinates]

    @cached_property
    def _screen(self) -> Plan:
        """The other terms' unpenalized directions, then the lines, which are pivoted together."""
        plan, apart = self.plan, []
        terms: list[tuple[int, Spectrum]] = []
        for term, (column, spectrum) in enumerate(plan.terms):
            free = plan.order[plan.stages[term] : plan.stages[term + 1]]
            if len(free) and term not in plan.line_terms:
                basis = spectrum.basis
                if spectrum.n_repeats > 1 or (basis is None and len(free) < spectrum.n_coordinates):
                    basis = spectrum.transform()
                if basis is not None:
                    basis = basis[:, free - plan.coordinates[term].start]
                apart += [len(terms)] * (term == plan.apart_stage)
                terms.append((column, _unpenalized(len(free), basis)))
        lines = [plan.terms[term] for term in plan.line_terms]
        lines = [(column, _unpenalized(spectrum.n_coordinates)) for column, spectrum in lines]
        screen = Plan(plan.width, terms + lines, disjoint=apart, rank_cut=_CLEAR)
        screen.stages = np.append(screen.stages[: len(terms) + 1], screen.stages[-1])
        return screen

    def _penalized(self, sums: GramStack) -> GramStack:
        """The cross-products alone, with the lines' stated penalties."""
        crosses = sums.crosses
        if self._stated.any():
            added, crosses = np.outer(sums.total_weights, self._stated), crosses.copy()
            squares = crosses[:, self.columns, self.columns]
            # One that is too faint to set its line apart would only bend what the line repeats.
            crosses[:, self.columns, self.columns] += added * (added > _EXACT * squares)
        return GramStack(crosses, sums.shifts, sums.counts, sums.total_weights)

    def doubt(self, sums: GramStack) -> Doubt | None:
        """None if every line stands clear in every group."""
        columns, plan = self.columns, self.plan
        # A line on its own, less its mean, stands clear of the intercept.
        if not len(columns) or (plan.width == 3 and plan.has_free_directions(0)):
            return None
        squares = sums.crosses[:, columns, columns]
        is_weak = np.outer(sums.total_weights, self._stated) < _CLEAR * squares
        if not is_weak.any():
            return None
        penalized = self._penalized(sums)
        screened = smooth(self._screen, penalized, None)
        is_weak &= np.isinf(screened.penalties[:, -1 - len(columns) : -1])
        if not is_weak.any():
            return None
        mixtures = np.zeros(sums.shifts.shape)
        shares = 2 + np.cos(np.arange(1.0, len(columns) + 1) ** 2)
        # In units of their rounding, so that a coarse line hides nothing of a fine one.
        mixtures[:, columns] = shares / np.where(is_weak, self.roundings(sums)[:, columns], np.inf)
        # With the mixture in the target's place, the solver finds what the rest can make of it.
        crosses, shifts = penalized.crosses.copy(), sums.shifts.copy()
        crosses[:, -2] = crosses[..., -2] = np.einsum("gij,gj->gi", crosses, mixtures)
        crosses[:, -2, -2] = (crosses[:, -2] * mixtures).sum(axis=1)
        shifts[:, -2] = (shifts * mixtures).sum(axis=1)
        thetas = smooth(
            self._screen, replace(penalized, crosses=crosses, shifts=shifts), None
        ).thetas
        sharp, weights = copy.copy(self._screen), np.zeros((len(thetas), len(plan.diagonals)))
        sharp.rank_cut = _SHARP
        n_free = smooth(plan, penalized, None, log_weights=weights).n_free
        is_blurred = np.maximum(n_free, screened.n_free) > smooth(sharp, penalized, None).n_free
        return Doubt(mixtures - np.insert(thetas, -1, 0, axis=1), is_blurred & is_weak.any(axis=1))

    def roundings(self, sums: GramStack) -> np.ndarray:
        """(groups, width): how much of a column's value, in a typical row, may be rounding."""
        squares = sums.crosses.diagonal(axis1=1, axis2=2).clip(0)
        spreads = np.sqrt(squares / np.where(squares[:, -1:] > 0, squares[:, -1:], 1))
        sizes = np.abs(sums.shifts) + self._origins + spreads * self._condition_numbers()
        return _SIZE_ROUNDING * sizes + _SPREAD_ROUNDING * spreads

    def factor(self, sums: GramStack, group: int) -> np.ndarray:
        """The group's own, or else one from its cross-products, which must be enough."""
        if sums.has_factor(group):
            return sums.factors[group]
        cross, transform = sums.crosses[group], self._screen.transform()[:, :-1]
        squares = cross.diagonal().clip(0)
        products = transform.T @ self._penalized(sums.of([group])).crosses[0] @ transform
        triangle, order = pivoted_cholesky(products, np.sqrt(squares @ transform**2), _EXACT)
        kept, repeats = np.split(order, [len(triangle)])
        relations = solve_triangle(triangle[:, : len(kept)], triangle[:, len(kept) :])
        nulls = transform[:, repeats] - transform[:, kept] @ relations
        # A plain root would leave an exact repeat the square root of the products' rounding.
        root, sizes = semidefinite_root(cross), np.sqrt(np.where(squares > 0, squares, 1))[:, None]
        nulls = np.linalg.qr(nulls * sizes)[0]
        return root - root @ (nulls / sizes) @ (nulls * sizes).T
