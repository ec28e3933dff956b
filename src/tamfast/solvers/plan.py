"""An additive model's terms, in coordinates where every penalty is diagonal."""

import copy
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from .spectrum import Spectrum

_TARGET = Spectrum(None, np.zeros((0, 1)), ())
# Fewer levels than this are solved as fast with the rest.
_FEWEST_APART = 48


class Plan:
    """The terms of a Gram over [design, target, ones], in the form that the kernel reads.

    `terms` holds each one's first column and spectrum. Where terms share an unpenalized
    direction the earlier keeps it. `ridge` is added to every coordinate's penalty. No two
    coordinates of a term in `disjoint` share a row; the `n_apart` of one may be solved for apart.
    An unpenalized direction is dropped if earlier ones leave less than `rank_cut` of its square.
    Given a factor, the `line_terms` keep their penalties however faint.

    Term t has the coordinates ``coordinates[t]``, and its weights to choose are the rows
    ``chosen[t]`` of `diagonals`. See `_kernels.reduction.Plan` for the rest.
    """

    def __init__(
        self,
        width: int,
        terms: list[tuple[int, Spectrum]],
        ridge: float = 0.0,
        disjoint: Iterable[int] = (),
        line_terms: Sequence[int] = (),
        rank_cut: float = 1e-12,
    ) -> None:
        self.width, self.terms, self.line_terms, self.rank_cut = width, terms, line_terms, rank_cut
        self.coordinates: list[slice] = []
        self.chosen: list[slice] = []
        n_coordinates = 1 + sum(spectrum.n_coordinates for _, spectrum in terms)
        stated = np.full(n_coordinates, ridge)
        diagonals = np.zeros((sum(s.weights.count(None) for _, s in terms), n_coordinates))
        blocks, tables = [], [np.empty(0)]
        at = n_tabled = n_chosen = 0
        for column, spectrum in [*terms, (width - 2, _TARGET)]:
            own, first_chosen = slice(at, at + spectrum.n_coordinates), n_chosen
            for weight, diagonal in zip(spectrum.weights, spectrum.diagonals, strict=True):
                if weight is None:
                    diagonals[n_chosen, own] = diagonal
                    n_chosen += 1
                elif weight:
                    stated[own] += weight * diagonal
            if spectrum.basis is None:
                blocks.append((column, at, spectrum.n_coordinates, spectrum.n_coordinates, -1))
            else:
                height, count = spectrum.basis.shape
                for i in range(spectrum.n_repeats):
                    blocks.append((column + i * height, at + i * count, height, count, n_tabled))
                tables.append(spectrum.basis.ravel())
                n_tabled += spectrum.basis.size
            self.coordinates.append(own)
            self.chosen.append(slice(first_chosen, n_chosen))
            at = own.stop
        is_penalized = (stated + diagonals.sum(axis=0) > 0)[:-1]
        free, penalized = (~is_penalized).nonzero()[0], is_penalized.nonzero()[0]
        self.first_apart, self.n_apart, self.apart_stage = n_coordinates, 0, -1
        for term in disjoint:
            own = self.coordinates[term]
            count = own.stop - own.start
            if count < max(_FEWEST_APART, n_coordinates // 2 + 1):
                continue
            if is_penalized[own].all():
                self.first_apart, self.n_apart = own.start, count
                penalized = np.roll(penalized, -penalized.searchsorted(own.start))
            elif not is_penalized[own].any():
                self.first_apart, self.n_apart, self.apart_stage = own.start, count, term
        self.blocks, self.tables = np.array(blocks, np.intp), np.concatenate(tables)
        self.order = np.concatenate([free, penalized, [n_coordinates - 1]], dtype=np.intp)
        self.n_free, self.penalized, self.n_faint = len(free), penalized, 0
        self.stages = free.searchsorted([own.start for own in self.coordinates])
        self.stated, self.diagonals = stated[penalized], diagonals.take(penalized, axis=1)

    @property
    def is_line(self) -> np.ndarray:
        """For each coordinate."""
        found = np.zeros(len(self.order), bool)
        for term in self.line_terms:
            found[self.coordinates[term]] = True
        return found

    @cached_property
    def for_factors(self) -> "Plan":
        """With the `n_faint` penalized coordinates of lines before the other penalized ones."""
        is_line, plan = self.is_line[self.penalized], copy.copy(self)
        if is_line.any():
            moved = np.lexsort([self.stated, ~is_line])
            plan.penalized, plan.n_faint = self.penalized[moved], int(is_line.sum())
            plan.order = np.concatenate(
                [self.order[: self.n_free], plan.penalized, self.order[-1:]]
            )
            plan.stated, plan.diagonals = self.stated[moved], self.diagonals.take(moved, axis=1)
            if self.apart_stage < 0:
                plan.first_apart, plan.n_apart = len(self.order), 0
        return plan

    def has_free_directions(self, term: int) -> bool:
        return bool(self.stages[term + 1] > self.stages[term])

    def transform(self) -> np.ndarray:
        """(width, coordinates): the Gram's columns that make up each coordinate."""
        transform = np.zeros((self.width, len(self.order)))
        for column, at, height, count, table in self.blocks.tolist():
            block = np.eye(count) if table < 0 else self.tables[table : table + height * count]
            transform[column : column + height, at : at + count] = block.reshape(height, count)
        return transform
