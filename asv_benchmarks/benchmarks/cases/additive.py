"""Additive models with splines and factors, beside mgcv and tam-ml."""

from functools import partial

from .. import frames
from ..case import Accuracy, Case, Ceiling, Data, Script, Speedup
from ..datasets import FRENCH_FACTORS, FRENCH_SPLINES, french_load, smooth

FRENCH_IN_MGCV = " + ".join([
    "Load ~ Load_d1 + Load_d1:day_type_week + Load_d7 + trend",
    *FRENCH_FACTORS,
    *(f"s({name}, bs='cr', k={k + 3})" for name, k in FRENCH_SPLINES.items()),
])  # fmt: skip
SAME_AS_TAM = Accuracy("RMSE", frames.rmse, agreement=1e-7)

eight_splines = partial(smooth, n_rows=1_000_000, n_inputs=8)


def french_inside_training_range(scale: float) -> Data:
    """tam-ml is reproduced on equal groups, and only inside the range it was trained on."""
    data = french_load(scale, equal_groups=True)
    data.test, data.truth = data.train, data.train["Load"].to_numpy()
    return data


def french_bam(data: Data) -> Script:
    """On groups this small, bam is several times slower with `discrete=TRUE` than without."""
    return frames.mgcv(data, "bam", FRENCH_IN_MGCV, factors=FRENCH_FACTORS)


CASES = [
    Case(
        "reml-1000000x8", eight_splines, frames.fit, frames.NEAR_PEER,
        {"bam discrete": partial(frames.mgcv, fitter="discrete")},
        (Speedup(60), Ceiling(megabytes=100)), frames.one_read,
    ),
    Case(
        "fixed-1000000x8", eight_splines, frames.fit_like_tam, frames.NEAR_PEER,
        {"tam-ml": frames.tam_fit}, (Speedup(200),), frames.one_read,
    ),
    Case(
        "reml-10000000x8", partial(smooth, n_rows=10_000_000, n_inputs=8), frames.fit,
        frames.NEAR_PEER, targets=(Ceiling(megabytes=100),), work=frames.one_read,
    ),
    Case(
        "french-fixed-fit", french_inside_training_range, frames.fit_like_tam, SAME_AS_TAM,
        {"tam-ml": frames.tam_fit}, (Speedup(40),),
    ),
    Case(
        "french-fixed-predict", french_inside_training_range,
        frames.predicting(frames.fit_like_tam), SAME_AS_TAM,
        {"tam-ml": frames.predicting(frames.tam_fit)}, (Speedup(40),),
    ),
    Case(
        "french-reml", french_load, frames.fit, Accuracy("RMSE", frames.rmse, margin=0.01),
        {"bam": french_bam}, (Speedup(15),),
    ),
    Case(
        "reml-1000x3", partial(smooth, n_rows=1000, n_inputs=3), frames.fit, frames.NEAR_PEER,
        {"gam": partial(frames.mgcv, fitter="gam")}, (Speedup(20),),
    ),
]  # fmt: skip
