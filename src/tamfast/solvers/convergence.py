"""How iterative solvers say that they stopped early."""


class ConvergenceWarning(UserWarning):
    """An iterative solver ran out of iterations before it met its tolerance."""
