"""A whole model to and from a file. `build` makes a model from its constructor's arguments."""

import json
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np

from ...solvers.families import as_family
from ..base import ModelBase
from .classes import EffectClasses, UnknownEffectError
from .container import read_file, write_file
from .sections import fit_section, restore, training_section
from .values import Decoder, Encoder

Model = TypeVar("Model", bound=ModelBase)


def write_model(model: Model, path: str, build: Callable[..., Model]) -> None:
    fitted, family, encoder = model._fitted, model._spec.family, Encoder()
    sections = {
        "settings": model._arguments | {"family": family.name},
        "family_parameters": family.parameters,
        "training": training_section(fitted.layout.survey),
        "fit": fit_section(fitted),
    }
    document: dict[str, Any] = {
        name: encoder.members(section) for name, section in sections.items()
    }
    document["terms"] = encoder.encode(fitted.layout.spec.effects)
    text = json.dumps(document, allow_nan=False).encode()
    # A formula's model of plain values comes back as it was. The user's own objects may not,
    # and a file that would not load must fail now, while its model still exists.
    is_formula = type(model._arguments["formula"]) is type(model._arguments["family"]) is str
    if not (is_formula and encoder.is_plain):
        data = np.frombuffer(bytearray().join(encoder.parts), np.uint8)
        _model_of(build, text, data, EffectClasses(encoder.classes), "this model cannot be saved")
    write_file(path, text, encoder.parts)


def read_model(path: str, effects: Iterable[type], build: Callable[..., Model]) -> Model:
    classes = EffectClasses(effects)
    return _model_of(build, *read_file(path), classes, f"{path!r} is inconsistent")


def _model_of(
    build: Callable[..., Model], text: bytes, data: np.ndarray, classes: EffectClasses, failure: str
) -> Model:
    decoder = Decoder(data, classes)

    def section(name: str) -> dict[str, Any]:
        return decoder.members(document[name])

    try:
        document = json.loads(text)
        settings = section("settings")
        if parameters := section("family_parameters"):
            settings["family"] = as_family(settings["family"], **parameters)
        model = build(**settings)
        decoder.rules = model._spec.rules
        terms = decoder.decode(document["terms"])
        model._state = restore(model._spec, terms, section("training"), section("fit"))
    except (UnknownEffectError, ImportError, MemoryError):
        raise
    except Exception as error:
        # A value of the wrong type can fail in any way, in any effect's code.
        reason = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
        raise ValueError(f"{failure}: {reason}") from error
    return model
