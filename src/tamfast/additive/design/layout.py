"""Learned effects placed in a Gram's columns."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..._kernels.basis import Basis
from ..._kernels.terms import place_of
from ...data.memory import require_memory
from ...effects import Factor, Linear, Spline
from ...solvers.plan import Plan
from .lines import Lines
from .sample import Sample
from .scaling import Scaling
from .specification import Specification
from .survey import Survey, survey_of
from .table import Table

# What tam-ml adds to every coefficient's penalty.
_TAM_RIDGE = 1e-6


class _Reading(NamedTuple):
    """What a row source needs of some terms, whatever the table."""

    bases: list[list[Basis]]
    inputs: list[tuple[Any, int, Factor | None]]  # Column, term, and factor if it holds labels.
    centres: np.ndarray
    scales: np.ndarray
    prediction_scales: np.ndarray


class Layout:
    """The effects of `spec`, which have learned already, over the groups of `survey`.

    A Gram's columns are the terms' in the order of `placed`, then the target, then the ones.
    Term t, counting in formula order, has the columns ``columns[t]``; in `plan` it is term t + 1,
    after the intercept.
    """

    def __init__(self, spec: Specification, survey: Survey) -> None:
        self.spec, self.survey, self.scaling = spec, survey, Scaling(spec, survey)
        sizes = [effect.n_coefs for effect in spec.effects]
        self.width = sum(sizes) + 2
        # Beside each group's Gram, summing and solving take about six more matrices.
        require_memory(
            8 * self.width**2 * (len(survey.groups) + 6),
            f"a basis of {self.width - 1:,} coefficients in {len(survey.groups):,} group(s)",
            "use a smaller k, or fewer levels or groups",
        )
        self.bases = [[margin.kernel() for margin in effect.margins()] for effect in spec.effects]
        self.placed = sorted(range(len(sizes)), key=lambda term: place_of(self.bases[term]))
        self.columns, at = [slice(0)] * len(sizes), 0
        for term in self.placed:
            self.columns[term] = slice(at, at + sizes[term])
            at += sizes[term]
        self._readings: dict[tuple[int, ...], _Reading] = {}

    @classmethod
    def learn(
        cls, spec: Specification, survey: Survey, redraw: Callable[[Scaling], Sample]
    ) -> "Layout":
        """Lets the fresh effects of `Specification.for_frame` learn from all the training rows.

        `redraw` gives `Scaling.draw` of those rows. It is called if the survey's sample is partial.
        """
        if not survey.groups:
            raise ValueError(
                "there are no rows to fit: the data is empty, or no row has weight "
                "and all its values"
            )
        if survey.sample and survey.sample.is_partial:
            survey = replace(survey, sample=redraw(Scaling(spec, survey)))
        training = Scaling(spec, survey)
        for effect in spec.effects:
            effect.learn(training)
        return cls(spec, survey)

    @classmethod
    def of_table(cls, table: Table) -> "Layout":
        return cls.learn(table.spec, survey_of(table), lambda scaling: scaling.draw(table))

    def with_survey(self, survey: Survey) -> "Layout":
        """The same bases, for a survey that extends this one's."""
        if survey.groups != self.survey.groups or (survey.ranges != self.survey.ranges).any():
            return Layout(self.spec, survey)
        # A copy would be rebuilt by `__reduce__`, penalties and all.
        twin = object.__new__(Layout)
        vars(twin).update(vars(self), survey=survey)
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        # The effects have learned from the sample, and a model keeps none of the caller's rows.
        return Layout, (self.spec, replace(self.survey, sample=None))

    @cached_property
    def names(self) -> list[str]:
        """One for each effect; a repeated name is numbered."""
        seen: Counter[str] = Counter()
        names = []
        for effect in self.spec.effects:
            seen[effect.name] += 1
            names.append(effect.name + (f" #{seen[effect.name]}" if seen[effect.name] > 1 else ""))
        return names

    @cached_property
    def plan(self) -> Plan:
        firsts = [self.width - 1, *(columns.start for columns in self.columns)]
        effects = [self.spec.intercept, *self.spec.effects]
        spectra = [effect.spectrum(effect.weight()) for effect in effects]
        ridge = _TAM_RIDGE if self.spec.rules.tam_compatible else 0.0
        disjoint = [
            term
            for term, bases in enumerate(self.bases, 1)
            if spectra[term].basis is None and all(basis.width == 1 for basis in bases)
        ]
        # An intercept with a penalty cannot take the columns' means, and is a line like any other.
        lines = [0] if ridge or spectra[0].weights != (0,) else []
        lines += [term for term, effect in enumerate(effects) if type(effect) is Linear]
        return Plan(self.width, list(zip(firsts, spectra, strict=True)), ridge, disjoint, lines)

    @cached_property
    def lines(self) -> Lines:
        plan, origins = self.plan, np.zeros((len(self.survey.groups), self.width))
        for effect, columns in zip(self.spec.effects, self.columns, strict=True):
            if type(effect) is Linear and effect.normalize:
                centres, scales = self.scaling.of(effect.inputs())
                origins[:, columns] = np.abs(centres * scales * effect.scale)
        return Lines(plan, origins, self._condition_numbers)

    def _condition_numbers(self) -> np.ndarray:
        """For each column, of the eigenproblem that gave its term's unpenalized directions."""
        found = np.ones(self.width)
        for term, (_, spectrum) in enumerate(self.plan.terms[1:]):
            if spectrum.basis is not None and self.plan.has_free_directions(term + 1):
                values = [own[own > 0] for own in spectrum.diagonals if own.any()]
                ratio = max((own.max() / own.min() for own in values), default=1.0)
                # These decompose their penalties' roots.
                margins = self.spec.effects[term].margins()
                from_roots = all(isinstance(each, Spline | Factor | Linear) for each in margins)
                found[self.columns[term]] = np.sqrt(ratio) if from_roots else ratio
        return found

    def with_own_mean_levels(self, coefs: np.ndarray, crosses: np.ndarray) -> np.ndarray:
        """`coefs` (groups, ..., columns), with each factor's mean effect over a group's own levels.

        Without a penalty, a level that has no rows in the group has an arbitrary effect.
        """
        for term, effect in enumerate(self.spec.effects):
            if not (isinstance(effect, Factor) and self.needs_rows(term, effect)):
                continue
            if effect.shares is not None and len(effect.margins()) == 1:
                own = self.columns[term]
                has_rows = crosses.diagonal(axis1=1, axis2=2)[:, own] > 0
                shares = effect.shares * has_rows[:, :-1]
                # Rows that were counted as the mean level have fixed its effect.
                groups = ~has_rows[:, -1] & shares.any(axis=1)
                shares = shares[groups] / shares[groups].sum(axis=1, keepdims=True)
                levels, coefs = coefs[groups, ..., own.start : own.stop - 1], coefs.copy()
                coefs[groups, ..., own.stop - 1] = np.einsum("g...l,gl->g...", levels, shares)
        return coefs

    def needs_rows(self, term: int, factor: Factor) -> bool:
        """Whether a level must have rows in its own group, having no penalty to fall back on."""
        return factor.topo == "nominal" and self.plan.has_free_directions(term + 1)

    def reading(self, terms: tuple[int, ...]) -> _Reading:
        """Kept, since it would be much of the cost of a small prediction."""
        if terms not in self._readings:
            margins = [(term, m) for term in terms for m in self.spec.effects[term].margins()]
            found = [(source, term, m) for term, m in margins for source in m.inputs()]
            sources = [source for source, _, _ in found]
            centres, scales = self.scaling.of(sources)
            self._readings[terms] = _Reading(
                [self.bases[term] for term in terms],
                [(s.column, term, m if isinstance(m, Factor) else None) for s, term, m in found],
                centres,
                scales,
                self.scaling.holding_constants(sources, scales),
            )
        return self._readings[terms]
