"""Effects to and from their attributes, with no code in the effects themselves."""

import functools
from collections.abc import Iterable
from typing import Any

from ...effects import BUILT_IN, Effect, Offset, Tensor
from ...effects.arguments import Period
from ...effects.base import Rules
from ..design.formula import argument_names


class UnknownEffectError(ValueError):
    """A sound file that needs a class which the caller has not passed."""


@functools.lru_cache
def _members_of(kind: type) -> tuple[set[str], set[str]]:
    """The names of the class's methods and properties, and of the cached ones among those."""
    members = {name: value for base in kind.__mro__[::-1] for name, value in vars(base).items()}
    code = {name for name, value in members.items() if hasattr(value, "__get__")}
    return code, {name for name in code if isinstance(members[name], functools.cached_property)}


def attributes_of(effect: Effect | Offset) -> dict[str, Any]:
    """All but the model's rules and cached properties, which loading supplies again."""
    kind: type = type(effect)
    state, cached = object.__getstate__(effect), _members_of(kind)[1]
    if not isinstance(state, dict):
        raise TypeError(f"a model file cannot hold the __slots__ of {kind.__name__}")
    return {name: value for name, value in state.items() if name != "rules" and name not in cached}


def _checked_defaults(kind: type, attributes: dict[str, Any]) -> dict[str, Any]:
    """Has each built-in ancestor's constructor check the attributes that are its arguments.

    Returns the attributes that they set, which stand in for those that an older file lacks.
    """
    # `ap` is kept as `penalty`, so an attribute of that name is a subclass's own.
    given: dict[str, Any] = attributes | {"ap": None}
    given["column"], parts = given.get("columns", given.get("column")), ()
    if issubclass(kind, Tensor):
        parts, given["extrapolate"] = given["parts"], None
    if isinstance(period := given.get("period"), Period):
        given["period"] = period.start, period.stop
    bases = [base for base in kind.__mro__[::-1] if base in BUILT_IN.values()]
    defaults: dict[str, Any] = {}
    # Effect comes first, and any built-in subclass calls its constructor as it sees fit.
    for base in bases[1:] or bases:
        options = {name: given[name] for name in argument_names(base) if name in given}
        defaults |= vars(base(*parts, **options))
    return defaults


class EffectClasses:
    """The only classes that a file can have built: tamfast's, and the user's `own`."""

    def __init__(self, own: Iterable[type]) -> None:
        self.own: dict[str, type] = {}
        for kind in [own] if isinstance(own, type) else own:
            if not (isinstance(kind, type) and issubclass(kind, Effect | Offset)):
                raise TypeError(f"effects= takes subclasses of tf.effects.Effect, not {kind!r}")
            if self.own.setdefault(kind.__name__, kind) is not kind:
                raise ValueError(f"two classes of effect are named {kind.__name__}; rename one")

    def find(self, name: str, is_built_in: bool) -> type:
        known = BUILT_IN if is_built_in else self.own
        if name not in known:
            remedy = "upgrade tamfast" if is_built_in else f"pass effects=[{name}] to load it"
            raise UnknownEffectError(f"the model has an effect of the class {name!r}; {remedy}")
        return known[name]

    @staticmethod
    def build(kind: type, attributes: dict[str, Any], rules: Rules) -> Any:
        # A file sets data only: it cannot replace a method or a property.
        if code := attributes.keys() & _members_of(kind)[0]:
            raise ValueError(f"{kind.__name__} cannot have the attribute {min(code)!r}")
        effect: Any = object.__new__(kind)
        vars(effect).update(_checked_defaults(kind, attributes) | attributes, rules=rules)
        return effect
