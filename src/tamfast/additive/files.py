"""Opening a saved model."""

import os
from collections.abc import Iterable

from .model import AdditiveModel
from .storage.document import read_model


def load(path: str | os.PathLike[str], effects: Iterable[type] = ()) -> AdditiveModel:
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
    return read_model(os.fspath(path), effects, AdditiveModel)
