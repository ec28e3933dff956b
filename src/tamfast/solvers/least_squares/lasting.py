"""Lasting sums, which can do without their rows: cross-products if sound, or else a factor."""

import numpy as np

from ..._kernels.source import Rows
from ...data.design import Design
from ...data.threads import single_threaded_blas
from ..penalty import Penalty
from ..sums import Sums
from .collinear import eliminate
from .first_rung import KEEPS_TEN_DIGITS, attempt_sums
from .ladder import factor_rows, require_finite
from .sparse_offsets import with_offsets_removed


def sum_rows(design: Design) -> Sums:
    """The cross-products of one problem, which may have no rows with weight."""
    sums = Sums.of_rows(design.rows)
    if not np.isfinite(sums.matrix.diagonal()).all():
        design.check_values()
    return sums


def is_sound(sums: Sums, penalty: float = 0.0) -> bool:
    """Whether cross-products alone give an answer of ten digits."""
    return not attempt_sums(sums, penalty).n_unsolved


@single_threaded_blas()
@np.errstate(all="ignore")
def lasting_sums(design: Design, sums: Sums | None = None) -> Sums:
    """Of one problem. Pass its cross-products `sums` if they are at hand."""
    return with_offsets_removed(_made_lasting, design, sums or sum_rows(design))


def _made_lasting(rows: Rows, sums: Sums, problem: int) -> Sums:
    if sums.count == 0 or is_sound(sums):
        return sums
    no_penalty = Penalty(0.0, sums.n_columns, 0.0)
    if sums.count >= rows.width and (
        found := eliminate(rows, problem, sums, no_penalty, True, KEEPS_TEN_DIGITS)
    ):
        return found.as_sums(sums)
    return factor_rows(rows, sums, problem)


def sound_sums(design: Design, sums: Sums, least_strength: float) -> Sums:
    """The cross-products `sums`, made lasting unless a ridge nP of this strength is enough."""
    if sums.count == 0:
        design.check_values()
    if is_sound(sums, float(least_strength / sums.total_weight)):
        return sums
    return lasting_sums(design, sums)


@single_threaded_blas()
@np.errstate(all="ignore")
def merge_lasting(first: Sums, second: Sums) -> Sums:
    """The sum of two lasting sums: a factor if either is, or if it would be ill-conditioned."""
    total = first.merged(second)
    if not total.is_factor and not is_sound(total):
        total = first.merged(second, as_factor=True)
    return require_finite(total)
