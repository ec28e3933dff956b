"""An exact `partial_fit` for the estimators that can fit from a Gram."""

from typing import Any, Self

from sklearn.utils.metaestimators import available_if

from ..data.design import Design
from ..linear.gram import Gram, gram_of
from .base import LinearMixin, match_features


def _is_incremental(estimator: Any) -> bool:
    if not estimator.incremental:
        raise AttributeError("partial_fit needs incremental=True, which keeps the Gram")
    return True


class IncrementalMixin(LinearMixin):
    """A subclass gives `_fit`, which reads the Gram if there is one and otherwise the design."""

    incremental: bool
    gram_: Gram

    def _fit(self, X: Any, design: Design, gram: Gram | None) -> None:
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to these rows alone. X is read in place and never altered."""
        X, design = self._open(X, y, sample_weight)
        if self.incremental:
            return self._fit_gram(X, design, gram_of(design))
        self._fit(X, design, None)
        self.__dict__.pop("gram_", None)
        return self

    @available_if(_is_incremental)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add these rows to those seen so far. The result is that of one `fit` to them all."""
        if not hasattr(self, "gram_"):
            if hasattr(self, "coef_"):
                raise ValueError("this model was fitted without incremental=True; fit it again")
            return self.fit(X, y, sample_weight)
        X, design = self._open(X, y, sample_weight)
        match_features(self, X, reset=False)
        names = getattr(self, "feature_names_in_", None)
        self._fit_gram(X, design, self.gram_ + gram_of(design))
        if names is not None:
            self.feature_names_in_ = names
        return self

    def _fit_gram(self, X: Any, design: Design, gram: Gram) -> Self:
        if gram.n_rows == 0:
            design.check_values()
        # Columns go by position here, as everywhere in scikit-learn.
        gram.feature_names = None
        self._fit(X, design, gram)
        self.gram_ = gram
        return self
