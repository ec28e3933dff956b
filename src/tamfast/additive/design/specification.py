"""A model's terms and settings, before any data."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from ...data.frames import Frame
from ...data.labels import holds_labels
from ...effects import Effect, Factor, Input, Intercept, Linear, Offset
from ...effects.arguments import choice, column_names, flag
from ...effects.base import Rules, one_column
from ...effects.tensor import Varying
from ...solvers.families import Family, as_family
from .formula import parse_formula


@dataclass(frozen=True)
class Specification:
    target: Any
    effects: list[Effect]
    intercept: Intercept
    offsets: list[Any]
    group_columns: tuple[Any, ...]
    family: Family
    criterion: str | None  # None for fixed smoothing.
    shared_smoothing: bool
    drops_missing: bool
    rules: Rules

    def for_frame(self, frame: Frame) -> "Specification":
        """With fresh copies of the effects, and each ``by=`` read as its column's type asks."""
        effects = [_with_multiplier(effect.under(self.rules), frame) for effect in self.effects]
        return replace(self, effects=effects, intercept=self.intercept.under(self.rules))

    @cached_property
    def margins(self) -> list[Effect]:
        return [margin for effect in self.effects for margin in effect.margins()]

    @cached_property
    def inputs(self) -> list[Input]:
        return [source for margin in self.margins for source in margin.inputs()]

    @cached_property
    def numeric_inputs(self) -> list[Any]:
        return list(dict.fromkeys(s.column for s in self.inputs if s.kind != "labels"))

    @cached_property
    def numeric_columns(self) -> list[Any]:
        """All that a fit surveys."""
        learned = [source.column for margin in self.margins for source in margin.learned_from()]
        return list(dict.fromkeys(self.numeric_inputs + learned))

    @cached_property
    def label_columns(self) -> list[Any]:
        return list(dict.fromkeys(s.column for s in self.inputs if s.kind == "labels"))


def _with_multiplier(effect: Effect, frame: Frame) -> Effect:
    if effect.by is None:
        return effect
    multiplier, effect.by = effect.by, None
    if not isinstance(multiplier, Effect):
        multiplier = Factor(multiplier) if holds_labels(frame[multiplier]) else Linear(multiplier)
    return Varying(multiplier, effect).under(effect.rules)


def specify(
    formula: Any,
    target: Any,
    group: Any,
    smoothing: str,
    shared_smoothing: bool,
    family: Any,
    intercept_penalty: float | str | None,
    missing: str,
    tam_compatible: bool,
) -> Specification:
    """Checks the arguments of `AdditiveModel`."""
    terms: list[Any]
    if isinstance(formula, str):
        named, terms = parse_formula(formula)
        if target not in (None, named):
            raise ValueError(f"the formula's target is {named!r}, but target={target!r}")
        target = named
    else:
        terms = list(formula) if isinstance(formula, list | tuple) else [formula]
        if not all(isinstance(term, Effect | Offset) for term in terms):
            raise TypeError(f"expected a formula or a list of effects, not {formula!r}")
        if target is None:
            raise ValueError("a list of effects needs target=, the name of the column to fit")
    intercepts = [term for term in terms if isinstance(term, Intercept)]
    if len(intercepts) + (intercept_penalty is not None) > 1:
        raise ValueError("a model has one intercept: give one Intercept, or intercept_penalty=")
    is_fixed = choice(smoothing, "smoothing", ("reml", "gcv", "fixed")) == "fixed"
    return Specification(
        target=one_column(target, "target="),
        effects=[t for t in terms if isinstance(t, Effect) and not isinstance(t, Intercept)],
        intercept=intercepts[0] if intercepts else Intercept(intercept_penalty),
        offsets=[term.column for term in terms if isinstance(term, Offset)],
        group_columns=() if group is None else column_names(group),
        family=as_family(family),
        criterion=None if is_fixed else smoothing,
        shared_smoothing=flag(shared_smoothing, "shared_smoothing"),
        drops_missing=choice(missing, "missing", ("raise", "drop")) == "drop",
        rules=Rules(flag(tam_compatible, "tam_compatible"), is_fixed),
    )
