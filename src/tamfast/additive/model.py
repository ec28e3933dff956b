"""The additive model that users hold."""

import os
from typing import Any, Self

import numpy as np

from ..data.frames import Frame
from ..effects import Factor
from .design.specification import specify
from .fitting.solving import fit_frame
from .inference import Inference
from .pictures import Pictures
from .storage.document import write_model
from .streaming import Streaming


class AdditiveModel(Inference, Pictures, Streaming):
    """A sum of effects, each with its own penalty: ``(Φ'WΦ + nP) θ = Φ'Wy`` in each group.

    Φ is evaluated block by block from the raw columns and never exists whole, so extra memory is
    O(coefficients²) for each group. Smoothing weights are chosen from those sums alone.

    Parameters
    ----------
    formula : str, or list of `tamfast.effects`
        Such as ``"load ~ l(lag) + s(temperature, k=10) + c(day)"``.
    target : str, optional
        The column to fit, if `formula` is a list.
    group : str or list of str, optional
        Columns whose every label, or combination of labels, gets a model of its own.
    smoothing : {"reml", "gcv", "fixed"}
        How the weights that terms leave unstated are chosen. ``"fixed"`` gives them 1e-9.
    shared_smoothing : bool
        Choose one set of weights for all groups.
    family : str or family object
        ``"gaussian"``, ``"binomial"``, ``"poisson"``, ``"gamma"``, ``"huber"`` or ``"quantile"``.
    intercept_penalty : float, optional
        By default the intercept has none.
    missing : {"raise", "drop"}
        With ``"drop"``, a row with a missing value is left out of a fit and predicts NaN.
    tam_compatible : bool
        Use tam-ml's defaults, so that with fixed smoothing its models are reproduced.

    Notes
    -----
    With `group`, each fitted attribute's values have a first axis in the order of `groups_`.

    Examples
    --------
    >>> import numpy as np
    >>> import tamfast as tf
    >>> x = np.linspace(0, 3, 200)
    >>> model = tf.AdditiveModel("y ~ s(x)").fit({"x": x, "y": np.sin(x)})
    >>> model.predict({"x": [np.pi / 6]}).round(3)
    array([0.5])
    """

    def __init__(
        self,
        formula: Any,
        *,
        target: Any = None,
        group: Any = None,
        smoothing: str = "reml",
        shared_smoothing: bool = False,
        family: Any = "gaussian",
        intercept_penalty: float | str | None = None,
        missing: str = "raise",
        tam_compatible: bool = False,
    ) -> None:
        self._arguments = {
            "formula": formula,
            "target": target,
            "group": group,
            "smoothing": smoothing,
            "shared_smoothing": shared_smoothing,
            "family": family,
            "intercept_penalty": intercept_penalty,
            "missing": missing,
            "tam_compatible": tam_compatible,
        }
        self._spec = specify(**self._arguments)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments, which is what `sklearn.base.clone` copies."""
        return dict(self._arguments)

    def fit(self, frame: Any, sample_weight: Any = None, *, progress: bool = False) -> Self:
        """Fit afresh. After an error the model is as it was.

        Parameters
        ----------
        frame : pandas, Polars or Arrow frame, or dict of arrays
        sample_weight : array or column name, optional
            Precisions. A row of zero weight affects nothing.
        progress : bool
            Show progress bars.
        """
        self._state = fit_frame(self._spec, Frame(frame), sample_weight, progress)
        return self

    def predict(self, frame: Any) -> np.ndarray:
        """One value for each row, in row order, on the scale of the target."""
        return self._spec.family.inverse_link(self._fitted.linear_predictor(self._open(frame)))

    def decompose(self, frame: Any) -> Any:
        """The intercept and each term, as the caller's kind of frame, on the link scale.

        The columns sum to the prediction. Each term has weighted mean zero over its group's
        training rows.
        """
        reader = self._open(frame)
        return reader.table.frame.like(self._fitted.decompose(reader))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to one file of arrays and JSON, which `tamfast.load` reads.

        The file holds each group's sums, not the rows: O(coefficients²) numbers for each group.
        It is replaced in one step, so a save that fails leaves an earlier file as it was.
        """
        write_model(self, os.fspath(path), AdditiveModel)

    @property
    def groups_(self) -> list[Any] | None:
        """The groups' labels in ascending order: tuples if there are several columns."""
        groups = self._fitted.layout.survey.groups
        return list(groups) if self._spec.group_columns else None

    @property
    def coef_(self) -> dict[str, Any]:
        """Each term's coefficients on its own basis, not centred."""
        return self._by_coefficient(self._fitted.smoothed.thetas)

    @property
    def levels_(self) -> dict[str, list[Any]]:
        """Each factor's levels, in the order of its coefficients."""
        margins = self._fitted.layout.spec.margins
        return {m.name: list(m.levels) for m in margins if isinstance(m, Factor)}

    @property
    def edf_(self) -> dict[str, Any]:
        """Each term's effective degrees of freedom."""
        return self._by_term(list(self._fitted.edfs.T))

    @property
    def total_edf_(self) -> Any:
        """The trace of the hat matrix."""
        return self._per_group(self._fitted.edfs.sum(axis=1))

    @property
    def penalties_(self) -> dict[str, Any]:
        """Each term's weights, stated or chosen: one for each of its penalties."""
        return self._by_term(self._fitted.weights())

    @property
    def degenerate_(self) -> Any:
        """Whether a group had too few rows, a constant input or a missing level for a full fit."""
        return self._per_group(self._fitted.degenerate())

    def __repr__(self) -> str:
        terms = [effect.name for effect in self._spec.effects]
        terms += [f"offset({column})" for column in self._spec.offsets]
        state = "not fitted" if self._state is None else f"{len(self._state.sums.counts)} group(s)"
        return f"<AdditiveModel: {self._spec.target} ~ {' + '.join(terms) or 1}, {state}>"
