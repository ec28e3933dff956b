# What a pass finds of each problem. The first three are in the order of glm.h.
cpdef enum Tally:
    DEVIANCE = 0  # Not finite if any of the problem's sums is not.
    SQUARED_SCORE = 1
    PREVIOUS_DEVIANCE = 2  # At the last coefficients, for a robust loss.
    WORKING_WEIGHT = 3
    MAGNITUDE = 4  # The typical size of the terms of a linear predictor, which sets its rounding.
    N_TALLIES = 5
