"""Model files. ``docs/model-files.md`` states the format."""

import json
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from ..solvers.families import as_family
from .base import ModelBase
from .file_bytes import read_file, write_file
from .file_effects import EffectClasses, UnknownEffectError
from .file_state import fit_section, restore, training_section
from .file_values import Decoder, Encoder

if TYPE_CHECKING:
    from .model import AdditiveModel


class Saving(ModelBase):
    _arguments: dict[str, Any]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to one file of arrays and JSON, which `tamfast.load` reads.

        The file holds each group's sums, not the rows: O(coefficients²) numbers for each group.
        It is replaced in one step, so a save that fails leaves an earlier file as it was.
        """
        fitted, family, encoder = self._fitted, self._spec.family, Encoder()
        sections = {
            "settings": self._arguments | {"family": family.name},
            "family_parameters": family.parameters,
            "training": training_section(fitted.layout.survey),
            "fit": fit_section(fitted),
        }
        document: dict[str, Any] = {
            name: encoder.members(section) for name, section in sections.items()
        }
        document["terms"] = encoder.encode(fitted.layout.spec.effects)
        text, data = json.dumps(document, allow_nan=False).encode(), encoder.data.getvalue()
        # A formula's model of plain values comes back as it was. The user's own objects may not,
        # and a file that would not load must fail now, while its model still exists.
        is_formula = type(self._arguments["formula"]) is type(self._arguments["family"]) is str
        if not (is_formula and encoder.is_plain):
            _model_of(text, data, EffectClasses(encoder.classes), "this model cannot be saved")
        write_file(os.fspath(path), text, data)


def load(path: str | os.PathLike[str], effects: Iterable[type] = ()) -> "AdditiveModel":
    """Read a model that `AdditiveModel.save` wrote, with this or any earlier release.

    The model predicts the same bits, gives intervals, and can be updated or fitted afresh. No code
    in the file is run. Loading costs one solve for each group.

    Parameters
    ----------
    path : str or path
    effects : list of classes
        Your own subclasses of `tamfast.effects.Effect` that the model uses, matched by name.

    Raises
    ------
    ValueError
        If the file is not a model file, or is truncated, damaged, inconsistent or too new.

    Examples
    --------
    >>> import tempfile
    >>> import tamfast as tf
    >>> model = tf.AdditiveModel("y ~ l(x)").fit({"x": [0, 1, 2], "y": [1, 3, 5]})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     model.save(f"{folder}/line.tamfast")
    ...     tf.load(f"{folder}/line.tamfast").predict({"x": [1.5]}).round(6)
    array([4.])
    """
    classes, path = EffectClasses(effects), os.fspath(path)
    return _model_of(*read_file(path), classes, f"{path!r} is inconsistent")


def _model_of(text: bytes, data: bytes, classes: EffectClasses, failure: str) -> "AdditiveModel":
    from .model import AdditiveModel

    decoder = Decoder(data, classes)

    def section(name: str) -> dict[str, Any]:
        return decoder.members(document[name])

    try:
        document = json.loads(text)
        settings = section("settings")
        if parameters := section("family_parameters"):
            settings["family"] = as_family(settings["family"], **parameters)
        model = AdditiveModel(**settings)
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
