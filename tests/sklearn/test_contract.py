"""scikit-learn's own checks of an estimator."""

from sklearn.utils.estimator_checks import parametrize_with_checks

import tamfast.sklearn as ours

ESTIMATORS = [getattr(ours, name)() for name in ours.__all__] + [
    ours.LinearRegression(positive=True),
    ours.Ridge(incremental=True),
]


def expected_failures(estimator):
    if type(estimator).__name__ != "SGDRegressor":
        return {}
    reason = "a weight scales one step, while repeated rows take several"
    return {
        f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")
    }


@parametrize_with_checks(ESTIMATORS, expected_failed_checks=expected_failures)
def test_estimator_contract(estimator, check):
    check(estimator)
