"""Each term's fit against a dense design written from its mathematics."""

import numpy as np
import pytest
from additive_oracles import (
    b_splines,
    difference_penalty,
    hat_matrix,
    row_kronecker,
    sample_frame,
    unit,
)
from numpy.polynomial.chebyshev import chebvander
from numpy.testing import assert_allclose

import tamfast as tf
from tamfast.effects import Effect, Intercept, Linear, Spline, Tensor

FRAME = sample_frame()
X, Z, V = (unit(FRAME[name]) for name in "xzv")
DUMMIES = np.eye(3)[FRAME["level"]]


def waves(angles, m):
    angles = angles[:, None] * np.arange(1, m + 1)
    return np.hstack([np.cos(angles), np.sin(angles)])


def spline(u, weight, k=10, deg=3, p=2):
    return b_splines(u, k, deg), weight * difference_penalty(k + deg, p)


def tensor(first, second):
    (a, p), (b, q) = (
        (basis, np.eye(basis.shape[1]) * p if np.ndim(p) < 2 else p) for basis, p in (first, second)
    )
    return row_kronecker(a, b), np.kron(p, np.eye(len(q))) + np.kron(np.eye(len(p)), q)


def cyclic_spline(u, weight, k):
    fold, step = np.eye(k)[np.arange(k + 3) % k], np.roll(np.eye(k), 1, 0) - np.eye(k)
    return b_splines(u, k) @ fold, weight * (step @ step).T @ (step @ step)


TERMS = {
    "l(x)": [(X[:, None], 0)],
    "l(x, ap=-1)": [(np.pi * X[:, None], 0.1)],
    "l(z, raw=True, scaled=2, penalty=3)": [(2 * FRAME["z"][:, None], 3)],
    "s(x, ap=-3)": [spline(X, 1e-3)],
    "s(x, k=6, deg=0, p=1, ap=-2)": [spline(X, 1e-2, 6, 0, 1)],
    "s(x, k=7, deg=2, p=3, ap=-2)": [spline(X, 1e-2, 7, 2, 3)],
    "s(x, k=3, deg=7, p=0, ap=-4)": [spline(X, 1e-4, 3, 7, 0)],
    "s(x, k=5, m_pen=3, ap=-3)": [spline(X, 1e-3, 5)],
    "s(z, k=6, period=4, ap=-2)": [cyclic_spline(FRAME["z"] % 4 / 2 - 1, 1e-2, 6)],
    "f(x, m=3, ap=-3)": [(waves(X * np.pi / 2, 3), 1e-3 * np.tile([2, 5, 10], 2))],
    "f(z, m=2, s=2, period=(1, 4), ap=-2)": [
        (waves(FRAME["z"] * 2 * np.pi / 3, 2), 1e-2 * np.tile([2, 17], 2))
    ],
    "p(x, deg=3, s=0.5, ap=-2)": [(chebvander(X, 3)[:, 1:], 1e-2 * np.array([2, 3, 4]))],
    "p(x, deg=4, s=1, ap=-2)": [(chebvander(X, 4)[:, 1:], 1e-2 * np.array([2, 5, 10, 17]))],
    "c(kind)": [(DUMMIES, 0)],
    "c(kind, ap=-1, unseen='mean')": [(DUMMIES, 0.1)],
    "c(level, topo='ordinal', ap=0)": [(DUMMIES, difference_penalty(3, 1))],
    "c(kind, topo=ordinal, levels=[b, a, c], ap=0)": [
        (DUMMIES[:, [1, 0, 2]], difference_penalty(3, 1))
    ],
    "te(s(x, k=3), s(z, k=4, ap=1), ap=-3)": [tensor(spline(X, 1e-3, 3), spline(Z, 1e-2, 4))],
    "te(s(x, k=3), c(kind), ap=-3)": [tensor(spline(X, 1e-3, 3), (DUMMIES, 1e-3))],
    "te(l(x), c(kind))": [tensor((X[:, None], 0), (DUMMIES, 0))],
    "te(l(x, scaled=1), p(z, deg=2), ap=-2)": [
        tensor((X[:, None], 1e-2), (chebvander(Z, 2)[:, 1:], 2e-2))
    ],
    "te(c(kind), l(v, scaled=1), s(x, k=2), ap=-3)": [
        tensor(tensor((DUMMIES, 1e-3), (V[:, None], 1e-3)), spline(X, 1e-3, 2))
    ],
    "s(x, k=4, by=kind, ap=-3)": [tensor((DUMMIES, 0), spline(X, 1e-3, 4))],
    "s(x, k=4, by=v, ap=-3)": [tensor((FRAME["v"][:, None], 0), spline(X, 1e-3, 4))],
    "f(x, m=2, s=0, by=c(level), ap=-3)": [tensor((DUMMIES, 0), (waves(X * np.pi / 2, 2), 2e-3))],
    "p(v, deg=2, ap=-2) + s(x, ap=-3) + c(kind) + l(x) + s(z, deg=1, ap=-2) + s(v, ap=-1)": [
        (chebvander(V, 2)[:, 1:], 2e-2),
        spline(X, 1e-3),
        (DUMMIES, 0),
        spline(Z, 1e-2, deg=1),
        spline(V, 1e-1),
    ],
}


@pytest.mark.parametrize("terms", TERMS)
@pytest.mark.parametrize("weighted", [False, True])
def test_fit_and_edf_match_the_dense_design(simd_level, terms, weighted):
    weights = 0.1 + FRAME["v"] if weighted else None
    hat = hat_matrix(TERMS[terms], weights)
    model = tf.AdditiveModel(f"y ~ {terms}").fit(FRAME, weights)
    assert_allclose(model.predict(FRAME), hat @ FRAME["y"], atol=1e-8)
    assert_allclose(model.total_edf_, hat.trace(), rtol=1e-7)
    parts = model.decompose(FRAME)
    assert_allclose(sum(parts.values()), model.predict(FRAME), atol=1e-12)
    for name in set(parts) - {"intercept"}:
        assert abs(np.average(parts[name], weights=weights)) < 1e-12


def test_tam_compatible_defaults():
    clamped = b_splines(X, clamped=True), 1e-4 * difference_penalty(13)
    blocks = [
        clamped,
        (np.pi * V[:, None], 1e-9),
        tensor((np.pi * Z[:, None], 1e-2), (DUMMIES, 1e-11)),
    ]
    blocks.append((waves(Z * np.pi, 2), 1e-9 * np.tile([2, 5], 2)))
    formula = "y ~ s(x, ap=-4) + l(v) + te(l(z, ap=0), c(level), ap=-2) + f(z, m=2, cyclic=True)"
    model = tf.AdditiveModel(formula, smoothing="fixed", tam_compatible=True).fit(FRAME)
    expected = hat_matrix(blocks, ridge=1e-6, intercept_penalty=1e-9) @ FRAME["y"]
    assert_allclose(model.predict(FRAME), expected, atol=1e-8)


@pytest.mark.parametrize("intercept_penalty", [0.0, 1e-3, 1.0])
def test_linear_and_intercept_solve_the_stated_system(intercept_penalty):
    effects = [Linear(["x", "z"], scale=2.0, penalty=0.1), Intercept(penalty=intercept_penalty)]
    model = tf.AdditiveModel(effects, target="y").fit(FRAME)
    design = np.column_stack([2 * FRAME["x"], 2 * FRAME["z"], np.ones(300)])
    system = design.T @ design + 300 * np.diag([0.1, 0.1, intercept_penalty])
    expected = np.linalg.solve(system, design.T @ FRAME["y"])
    assert_allclose(
        np.append(model.coef_["l(x, z)"], model.coef_["intercept"]), expected, rtol=1e-11
    )


def test_raw_timestamps_keep_their_slope():
    i = np.arange(50)
    model = tf.AdditiveModel([Linear("t")], target="y").fit({"t": 1.7e12 + 6e4 * i, "y": 3 + i / 2})
    assert_allclose(model.coef_["l(t)"], 0.5 / 60000, rtol=1e-12)


@pytest.mark.parametrize("term", ["s(x, ap=-4", "p(x, ap=-4", "f(x, m=2, ap=-4", "l(x"])
@pytest.mark.parametrize("side", [-1, 1])
def test_extrapolation_modes(term, side):
    edge, half = (FRAME["x"].max() if side > 0 else FRAME["x"].min()), np.ptp(FRAME["x"]) / 2
    points = {"x": edge + side * half * np.array([-1e-6, 0, 0.5])}
    for mode, reach in {"constant": 0, "linear": 0.5, "saturation": (1 - np.exp(-1)) / 2}.items():
        model = tf.AdditiveModel(f"y ~ {term}, extrapolate={mode})").fit(FRAME)
        inside, at_edge, outside = model.predict(points)
        assert_allclose(outside - at_edge, reach * (at_edge - inside) / 1e-6, rtol=1e-3, atol=1e-12)


def test_a_spline_continues_its_last_piece():
    x = np.linspace(0, 1, 50)
    model = tf.AdditiveModel("y ~ s(x, k=4, penalty=0, extrapolate='continue')")
    assert_allclose(model.fit({"x": x, "y": x**3}).predict({"x": [-1, 2]}), [-1, 8], rtol=1e-8)


def test_a_straight_line_stays_straight_under_any_penalty():
    model = tf.AdditiveModel("x ~ s(x, ap=12)").fit(FRAME)
    assert_allclose(model.predict({"x": [-3, 0.5, 4]}), [-3, 0.5, 4], rtol=1e-9)


@pytest.mark.parametrize(
    "term", ["s(h, period=24)", "f(h, period=24)", "f(h, cyclic=True)", "s(h, cyclic=True)"]
)
def test_cyclic_seam(term):
    hours = np.tile(np.arange(24), 5)
    model = tf.AdditiveModel(f"y ~ {term}").fit({"h": hours, "y": np.sin(2 * np.pi * hours / 24)})
    values = model.predict({"h": [0, 6, 23]})
    assert_allclose(values, model.predict({"h": [24, 30, -1]}), atol=1e-12)
    assert_allclose(values, [0, 1, -np.sin(np.pi / 12)], atol=1e-3)


@pytest.mark.parametrize(
    "term", ["s(x)", "s(x, period=2)", "f(x)", "p(x)", "l(x)", "l(x, raw=True)"]
)
def test_a_constant_column_is_not_a_second_intercept(term):
    model = tf.AdditiveModel(f"y ~ {term}").fit({"x": np.full(300, 2.5), "y": 100 + FRAME["y"]})
    assert_allclose(model.predict({"x": [2.5, 3]}), 100 + FRAME["y"].mean(), rtol=1e-10)
    assert model.degenerate_


@pytest.mark.parametrize("sign", [1, -1])
def test_b_splines_sum_to_one_at_tied_ends(sign):
    x = sign * np.append(np.full(80, 5), np.linspace(1, 4, 20))
    assert_allclose(Spline("x").basis(unit(x)).sum(axis=1), 1)


class OwnSpline(Effect):
    def basis(self, u):
        return b_splines(u[:, 0])

    def penalties(self):
        return [difference_penalty(13)]


class OwnTensor(Effect):
    def basis(self, u):
        return row_kronecker(b_splines(u[:, 0], 2), b_splines(u[:, 1], 3))

    def penalties(self):
        return [
            np.kron(difference_penalty(5), np.eye(6)),
            np.kron(np.eye(5), difference_penalty(6)),
        ]


@pytest.mark.parametrize(
    ("own", "built_in"),
    [
        (OwnSpline("x", extrapolate="linear"), Spline("x")),
        (OwnSpline("x", by="kind", extrapolate="linear"), Spline("x", by="kind")),
        (
            Tensor(OwnSpline("x"), Linear("v")),
            Tensor(Spline("x", extrapolate="continue"), Linear("v")),
        ),
        (
            OwnTensor(["x", "z"]),
            Tensor(Spline("x", 2, extrapolate="continue"), Spline("z", 3, extrapolate="continue")),
        ),
    ],
)
def test_a_users_basis_works_like_a_compiled_one(own, built_in):
    frame, new = sample_frame(3000), FRAME | {"x": 1.1 * FRAME["x"]}
    fits = [tf.AdditiveModel([e], target="y", group="site").fit(frame) for e in (own, built_in)]
    assert_allclose(fits[0].predict(new), fits[1].predict(new), atol=1e-3)


def test_a_subclass_of_a_compiled_effect_keeps_its_own_basis():
    class Squared(Linear):
        def basis(self, u):
            return super().basis(u) ** 2

    model = tf.AdditiveModel([Squared("x")], target="y").fit({"x": X, "y": 3 * X**2})
    assert_allclose(model.coef_["l(x)"], [3])


@pytest.mark.parametrize(
    ("basis", "penalty", "message"),
    [
        (lambda u: u[:, 0], None, "must be a real array"),
        (lambda u: u[:1], None, "must be a real array"),
        (lambda u: np.log(u + 0.5), None, r"basis of Odd\(x\) is not finite"),
        (lambda u: u, -np.ones(1), r"Odd\(x\): penalty must not be negative"),
    ],
)
def test_a_bad_basis_is_named(basis, penalty, message):
    penalties = [] if penalty is None else [penalty]
    odd = type("Odd", (Effect,), {"basis": lambda _, u: basis(u), "penalties": lambda _: penalties})
    with pytest.raises(ValueError, match=message):
        tf.AdditiveModel([odd("x")], target="y").fit(FRAME)
