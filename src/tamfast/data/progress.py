"""The bar that ``progress=True`` shows."""

import contextlib
from collections.abc import Callable, Iterator

Advance = Callable[[int], object]


@contextlib.contextmanager
def progress_bar(enabled: bool, label: str, total: int | None, unit: str) -> Iterator[Advance]:
    """Yields a function to call with each count of units done."""
    if not enabled:
        yield lambda count: None
        return
    from tqdm.auto import tqdm

    with tqdm(desc=label, total=total, unit=f" {unit}", unit_scale=unit == "rows") as bar:
        yield bar.update
