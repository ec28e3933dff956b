from numpy import ndarray

from .passes import Pass
from .source import Rows

class Prediction(Pass):
    is_finite: bool
    def __init__(self, rows: Rows, vectors: ndarray, out: ndarray) -> None: ...

def predict_few(X: object, coef: ndarray, intercept: float) -> ndarray | None: ...
