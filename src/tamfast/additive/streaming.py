"""Fitting an additive model chunk by chunk, and updating it."""

from typing import Any, Self

from ..data.frames import Frame
from ..effects.arguments import flag
from .base import ModelBase
from .design.table import Table
from .fitting.chunks import fit_source, require_gaussian
from .fitting.solving import fit_frame
from .fitting.updating import check_forget, updated


class Streaming(ModelBase):
    def fit_chunks(
        self, source: Any, sample_weight: str | None = None, *, progress: bool = False
    ) -> Self:
        """As `fit` on all the rows of `source`, with one chunk in memory at a time.

        The source is read twice: for ranges, levels and groups, then for the sums. A term that
        draws from more than 10,000 distinct rows takes another reading, as does a line that all but
        repeats other columns. The family must be Gaussian. After an error the model is as it was.

        Parameters
        ----------
        source : iterable of frames, function that returns one, or dict of arrays
            An iterable must start afresh each time, as a list does. Chunks may be empty, and may
            be Arrow record batches. A dict's arrays, such as memory maps, are read in slices.
        sample_weight : str, optional
            The name of a column of weights.
        progress : bool
            Show the rows done.

        Examples
        --------
        >>> import tamfast as tf
        >>> chunks = [{"x": [1, 2], "y": [2, 3]}, {"x": [3], "y": [4]}]
        >>> tf.AdditiveModel("y ~ l(x)").fit_chunks(chunks).predict({"x": [10]}).round(6)
        array([11.])
        """
        self._state = fit_source(self._spec, source, sample_weight, progress)
        return self

    def partial_fit(
        self, frame: Any, forget: float = 1.0, sample_weight: Any = None, *, resmooth: bool = False
    ) -> Self:
        """Add rows: the result is the weighted fit of all the rows so far, on the same bases.

        The cost does not depend on the number of earlier rows. Ranges and levels stay those of the
        first fit, so the bases extrapolate and new levels are treated as in `predict`. A new group
        takes the pooled ranges and the other groups' median smoothing. On a model that is not
        fitted this is `fit`. The family must be Gaussian. After an error the model is as it was.

        Parameters
        ----------
        frame : pandas, Polars or Arrow frame, or dict of arrays
        forget : float in (0, 1]
            Multiplies the weights of the earlier rows, in the groups that have rows in `frame`.
        sample_weight : array or column name, optional
        resmooth : bool
            Choose every group's smoothing weights again. Otherwise `penalties_` is kept.

        Examples
        --------
        >>> import tamfast as tf
        >>> model = tf.AdditiveModel("y ~ l(x)").fit({"x": [0, 1], "y": [0, 1]})
        >>> model = model.partial_fit({"x": [0, 1], "y": [3, 4]}, forget=0.5)
        >>> model.predict({"x": [0]}).round(6)
        array([2.])
        """
        require_gaussian(self._spec, "partial_fit")
        forget, resmooth = check_forget(forget), flag(resmooth, "resmooth")
        if self._state is None:
            self._state = fit_frame(self._spec, Frame(frame), sample_weight, False)
        else:
            spec = self._state.layout.spec
            table = Table(Frame(frame), spec, fitting=True, sample_weight=sample_weight)
            self._state = updated(self._state, table, forget, resmooth)
        return self
