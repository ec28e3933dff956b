"""Refusing work that cannot fit, before any of it is allocated, and reusing what does."""

import functools

import numpy as np

_ALWAYS_FITS = 2**28


@functools.cache
def _total_bytes() -> int:
    import psutil

    return psutil.virtual_memory().total


@functools.cache
def reuse_work_space() -> None:
    """Frees one large, untouched array, after which glibc keeps smaller ones for the next call.

    Until a program has freed such an array, every call gets new pages, and faulting those in
    takes two thirds of a solve with some hundreds of columns.
    """
    np.empty(30 * 2**20, np.uint8)


def spare_bytes(needed: float) -> float:
    """The machine's memory beyond `needed`, negative if that is too much."""
    if needed < _ALWAYS_FITS:
        return _ALWAYS_FITS - needed
    return _total_bytes() - needed


def room_for(count: int, size: int) -> int:
    """How many of `count` things of `size` bytes the machine can hold."""
    return count if spare_bytes(count * size) >= 0 else _total_bytes() // size


def require_memory(needed: float, what: str, remedy: str = "use fewer columns") -> None:
    spare = spare_bytes(needed)
    if spare < 0:
        raise MemoryError(
            f"{what} needs {needed / 1e9:,.1f} GB, but this machine has "
            f"{(needed + spare) / 1e9:,.1f} GB; {remedy}"
        )


def require_gram_memory(width: int, n_problems: int = 1) -> None:
    """Counts each problem's Gram, and two more matrices to sum and factor it."""
    size = 8 * width * width
    if size * (n_problems + 2) >= _ALWAYS_FITS:
        each = f" for each of {n_problems:,} problems" if n_problems > 1 else ""
        what = f"working on a {width:,} x {width:,} Gram of {size / 1e9:,.1f} GB{each}"
        require_memory(size * (n_problems + 2), what)
