from enum import IntEnum

class Loss(IntEnum):
    SQUARED = 0
    HUBER = 1
    EPSILON_INSENSITIVE = 2
    SQUARED_EPSILON_INSENSITIVE = 3

def flatness(loss: int, epsilon: float, residual_size: float) -> float: ...
