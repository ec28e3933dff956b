"""Errors that say which piece of a stream they came from."""

import contextlib
from collections.abc import Iterator


@contextlib.contextmanager
def naming(place: str) -> Iterator[None]:
    """Puts `place` before the message of a refusal, whose row numbers count from that place."""
    try:
        yield
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{place}: {error}") from error
