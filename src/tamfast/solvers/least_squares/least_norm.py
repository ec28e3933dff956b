"""How dependent columns share a coefficient, so that its norm is least in the user's units."""

import numpy as np

from ..triangles import column_norms, invert_triangle, qr_triangle, solve_triangle

# A dropped column may be this many times a kept one before the two change places.
_LARGEST_RELATION = 100.0
# The noise levels have a wide margin. An exchange that zeroed all below them would lose real terms.
_LIKELY_SHARE = 0.03


def least_norm_expansion(
    triangle: np.ndarray, relations: np.ndarray, order: np.ndarray, noise: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """E (d, rank), which turns the coefficients of ``order[:rank]`` into those of least norm.

    `triangle` is the factor of those columns, and times `relations` they give the others.
    Also returns those relations without their rounding errors.
    """
    rank = len(triangle)
    kept, dropped = np.split(order.copy(), [rank])
    change, cleaned = None, relations
    if relations.size:
        cleaned, errors = _without_noise(triangle, relations, noise[kept], noise[dropped])
        relations = cleaned.copy()
        change = _keep_the_largest(relations, errors, kept, dropped)
    expansion = np.zeros((len(order), rank))
    expansion[kept, np.arange(rank)] = 1
    involved = np.flatnonzero(relations.any(axis=1))
    if len(involved):
        relations = relations[involved]
        shares = _shares_of_dropped(relations)
        expansion[np.ix_(dropped, involved)] = shares
        # Whatever error the shares have, this keeps the fitted values.
        expansion[np.ix_(kept[involved], involved)] -= relations @ shares
    return expansion if change is None else expansion @ change, cleaned


def _without_noise(
    triangle: np.ndarray, relations: np.ndarray, kept_noise: np.ndarray, dropped_noise: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Zeroes the entries that are rounding error, which a column in tiny units would magnify.

    Also returns the error that each entry may still have.
    """
    sizes = column_norms(triangle)
    amplification = column_norms(invert_triangle(triangle / sizes).T)
    noise = dropped_noise + column_norms(relations * kept_noise[:, None])
    errors = np.outer(amplification / sizes, noise)
    is_noise = np.abs(relations) <= errors
    cleaned = np.where(is_noise, 0, relations)
    # On ill-conditioned columns the errors cancel each other, so the rest must be fitted again.
    for j in np.flatnonzero(column_norms(triangle @ (relations - cleaned)) > noise):
        support, column = ~is_noise[:, j], triangle @ relations[:, j]
        reduced = qr_triangle(np.column_stack([triangle[:, support], column]))
        size = support.sum()
        cleaned[support, j] = solve_triangle(reduced[:size, :size], reduced[:size, size])
        if np.abs(reduced[size:, size]).sum() > noise[j]:
            cleaned[:, j] = relations[:, j]
    return cleaned, np.where(cleaned != 0, errors, 0)


def _keep_the_largest(
    relations: np.ndarray, errors: np.ndarray, kept: np.ndarray, dropped: np.ndarray
) -> np.ndarray | None:
    """Exchanges columns, in place, until no relation is large.

    A tiny column's huge coefficient would otherwise have to cancel. Returns the matrix that takes
    the old kept columns' coefficients to the new ones', or None if nothing changed.
    """
    change = None
    for _ in range(4 * len(kept)):
        i, j = divmod(int(np.abs(relations).argmax()), len(dropped))
        pivot = relations[i, j]
        if not abs(pivot) > _LARGEST_RELATION:
            break
        change = np.eye(len(kept)) if change is None else change
        kept[i], dropped[j] = dropped[j], kept[i]
        column, column_errors = relations[:, j].copy(), errors[:, j].copy()
        relations[:, j], errors[:, j], relations[i, j] = 0, 0, 1
        row, step = relations[i] / pivot, change[i] / pivot
        row_errors = (errors[i] + np.abs(row) * column_errors[i]) / abs(pivot)
        relations -= np.outer(column, row)
        errors += np.outer(np.abs(column), row_errors) + np.outer(column_errors, np.abs(row))
        relations[np.abs(relations) <= _LIKELY_SHARE * errors] = 0
        change -= np.outer(column, step)
        relations[i], errors[i], change[i] = row, row_errors, step
        errors[relations == 0] = 0
    return change


def _shares_of_dropped(relations: np.ndarray) -> np.ndarray:
    """(I + Z'Z)^-1 Z' for Z = `relations`, from the QR of the thinner of [I; Z] and [I; Z']."""
    is_tall = len(relations) >= relations.shape[1]
    thin = relations if is_tall else relations.T
    # Q would do, but its tiny entries are rounding error, where these products keep their digits.
    inverse = invert_triangle(qr_triangle(np.vstack([np.eye(thin.shape[1]), thin])))
    shares = inverse @ (thin @ inverse).T
    return shares if is_tall else shares.T
