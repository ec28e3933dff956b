"""Sums that keep their digits at every strength of a ridge path."""

import numpy as np

from ...data.design import Design
from ..least_squares.first_rung import attempt_sums
from ..least_squares.ladder import is_sound, lasting_sums
from ..sums import Sums


def sound_sums(design: Design, sums: Sums, least_strength: float) -> Sums:
    """The design's cross-products `sums`, or a factor from its rows if they would lose digits."""
    if sums.count == 0:
        design.check_values()
    if is_sound(attempt_sums(sums, float(least_strength / sums.total_weight))):
        return sums
    return lasting_sums(design.rows, sums)


def centred_if_factor(sums: Sums) -> Sums:
    """A rank cut reads the columns' offsets from the shift, and sparse ones were given none."""
    return sums.shifted_to(np.append(sums.mean, 0)) if sums.is_factor else sums
