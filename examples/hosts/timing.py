"""The report that each example prints."""

import timeit

import numpy as np


def compare(host, fit_alone, fit_with_tamfast, predict):
    """Times whole fits, best of three after a first one, and compares their predictions."""
    fits = fit_alone, fit_with_tamfast
    own, ours = (predict(fit()) for fit in fits)
    alone, handed_over = (min(timeit.repeat(fit, number=1, repeat=3)) for fit in fits)
    print(f"{host}: {alone:.3f} s alone, {handed_over:.3f} s with tamfast")
    print(
        f"speed-up {alone / handed_over:.1f}x; predictions differ by {np.abs(own - ours).max():.1e}"
    )
