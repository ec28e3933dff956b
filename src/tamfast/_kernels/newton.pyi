import numpy as np

class Search:
    points: np.ndarray
    anchors: np.ndarray
    trials: np.ndarray
    steps: np.ndarray
    deviances: np.ndarray
    tolerances: np.ndarray
    n_iter: np.ndarray
    active: np.ndarray
    accepted: np.ndarray
    near: np.ndarray
    converged: np.ndarray
    separated: np.ndarray
    n_accepted: int
    n_converged: int
    def __init__(
        self,
        start: np.ndarray | None,
        total_weights: np.ndarray,
        shifts: np.ndarray,
        tol: float,
        has_link: bool,
        is_shared: bool,
    ) -> None: ...
    def judge(self, tallies: np.ndarray, harmless_rises: np.ndarray | None) -> None: ...
    def shorten(self, huber: tuple[np.ndarray | None, ...] | None) -> None: ...
    def move(
        self, solutions: np.ndarray | None, tallies: np.ndarray, tolerances: np.ndarray | None
    ) -> None: ...
    def measure(
        self,
        tallies: np.ndarray,
        penalties: np.ndarray | None,
        squares: np.ndarray,
        first_squares: np.ndarray | None,
        may_stop: bool,
    ) -> None: ...
    def settle(self, is_final: np.ndarray | None) -> int: ...
