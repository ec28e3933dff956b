import numpy as np

def add_moments(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    weights: np.ndarray,
    start: int,
    stop: int,
    pairs: np.ndarray,
) -> bool: ...
def add_product(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    weights: np.ndarray,
    targets: np.ndarray | None,
    level: float,
    is_uniform: bool,
    start: int,
    stop: int,
    pairs: np.ndarray,
) -> tuple[float, float]: ...
