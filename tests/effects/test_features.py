"""Radial, random and operator bases against their mathematics, and what they refuse."""

import numpy as np
import pytest
from additive_oracles import b_splines, hat_matrix, rows_of, sample_frame, unit
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import RBFInterpolator
from scipy.spatial.distance import cdist
from scipy.special import gamma, kv

import tamfast as tf
from tamfast._kernels.features import Layer, Leaves, Radial
from tamfast.effects import Effect
from tamfast.effects.base import SAMPLE_ROWS, evaluate

FRAME = sample_frame(90)
U = np.column_stack([unit(FRAME[name]) for name in "xzv"])
X, Y = U[:, 0], FRAME["y"]


def fitted(term, frame=FRAME, **options):
    return tf.AdditiveModel(f"y ~ {term}", **options).fit(frame)


def learned(model):
    return model._fitted.layout.spec.effects[0]


def assert_fits(model, basis, penalty, **options):
    penalty = np.diag(penalty) if np.ndim(penalty) == 1 else penalty
    assert_allclose(model.predict(FRAME), hat_matrix([(basis, penalty)], **options) @ Y, atol=1e-8)


@pytest.mark.parametrize("nu", [0.05, 0.5, 1, 1.5, 2.5, 3.3, 29.5, 30])
def test_matern_correlation(simd_level, nu):
    effect = learned(fitted(f"rbf(x, n_centers=1, gamma=3, nu={nu})"))
    points = effect.centres + np.append(0, np.geomspace(1e-7, 1e3, 300))[:, None]
    z = (points - effect.centres)[1:, 0] * np.sqrt(6 * nu)
    expected = np.append(1, 2 ** (1 - nu) * z**nu * kv(nu, z) / gamma(nu))
    assert_allclose(effect.basis(points)[:, 0], expected, atol=1e-12)


def test_gaussians_on_every_row_with_the_median_width():
    squares = cdist(U, U, "sqeuclidean")
    basis = np.exp(-squares / np.quantile(squares, 0.5, method="lower"))
    assert_fits(fitted("rbf(x, others='z|v', n_centers=500, ap=-3)"), basis, 1e-3)


@pytest.mark.parametrize("ap", [-2, -7])
@pytest.mark.parametrize("columns", ["x", "xzv"])
def test_the_kernel_penalty_is_kernel_ridge(ap, columns):
    u = U[:, : len(columns)]
    kernel, ones = np.exp(-2 * cdist(u, u, "sqeuclidean")), np.ones((90, 1))
    system = np.block([[kernel + 90 * 10.0**ap * np.eye(90), ones], [ones.T, 0]])
    expected = np.hstack([kernel, ones]) @ np.linalg.solve(system, np.append(Y, 0))
    model = fitted(f"rbf({list(columns)}, n_centers=90, gamma=2, penalty='kernel', ap={ap})")
    assert_allclose(model.predict(FRAME), expected, atol=1e-7)


@pytest.mark.parametrize(
    ("columns", "m", "kernel", "constant"),
    [
        ("x", 2, "cubic", 1 / 12),
        ("xz", 2, "thin_plate_spline", 1 / (8 * np.pi)),
        ("xzv", 2, "linear", 1 / (8 * np.pi)),
        ("xzv", 3, "cubic", 1 / (96 * np.pi)),
    ],
)
def test_thin_plates_match_scipy(simd_level, columns, m, kernel, constant):
    u = U[:, : len(columns)]
    expected = RBFInterpolator(u, Y, kernel=kernel, degree=m - 1, smoothing=90e-4 / constant)(u)
    model = fitted(f"rbf({list(columns)}, kernel='tps', m={m}, n_centers=90, ap=-4)")
    assert_allclose(model.predict(FRAME), expected, atol=1e-7)


def test_wavelets(simd_level):
    widths = np.repeat([0.4, 0.2, 0.1], 5)
    z = (X[:, None] - np.tile(np.linspace(-1, 1, 5), 3)) / widths
    basis = (1 - z**2) * np.exp(-(z**2) / 2) / np.sqrt(widths)
    assert_fits(fitted("w(x, 3, 5, ap=-3)"), basis, 1e-3 * np.repeat([1, 4, 16], 5))


@pytest.mark.parametrize("depth", [1, 3])
@pytest.mark.parametrize("act", ["relu", "tanh", "cos"])
def test_networks(simd_level, act, depth):
    model = fitted(f"n(x, 13, {act}, {depth}, others=[z, v], ap=-3)")
    values, effect = U, learned(model)
    for weights, biases in zip(effect.weights, effect.biases, strict=True):
        values = getattr(np, act, lambda h: h.clip(0))(values @ weights + biases)
    assert_fits(model, values / np.sqrt(13), 1e-3)


def test_operators():
    first, second = (np.diff(np.eye(9), order, axis=0) for order in (1, 2))
    root = 2 * np.eye(9)[1:-1] - first[:-1] + 3 * second
    model = fitted("phys(x, k=6, D0=2, D1=-1, D2=3, ap=-3)")
    assert_fits(model, b_splines(X, 6), 1e-3 * root.T @ root)
    angles = np.pi / 2 * X[:, None] * [1, 2, 3]
    model = fitted("phys(x, basis='fourier', n_coeffs=7, D0=4, D2=1, ap=-2)")
    assert_fits(model, np.hstack([np.cos(angles), np.sin(angles)]), np.tile([0.09, 0, 0.25], 2))
    model = fitted("phys(x, basis='neural', k=4, D0=1, D1=2, ap=-3)")
    w, b = learned(model).weights[0], learned(model).biases
    assert_fits(model, np.tanh(X[:, None] * w + b) / 2, 1e-3 * (1 + 2 * w[0]) ** 2)


@given(st.integers(1, 4), st.integers(1, 5), st.integers(0, 99), st.sampled_from([0, 0.7]))
def test_forests_sparse_and_dense_equal_those_with_every_leaf(n_trees, depth, seed, alpha):
    model = fitted(f"t(x, {n_trees}, {depth}, sp_alpha={alpha}, others='z|v', seed={seed}, ap=-2)")
    trees = learned(model)
    leaves = (U[:, trees.cut_inputs] > trees.thresholds) @ 2 ** np.arange(depth)
    basis = np.eye(2**depth)[leaves].reshape(90, -1)
    counts = basis.sum(axis=0)
    assert_fits(model, basis / np.sqrt(n_trees), 1e-2 * ((counts + 1) / counts.mean()) ** -alpha)


@pytest.mark.parametrize("n_leaves", [3, 7])
@pytest.mark.parametrize("strategy", ["uniform", "quantile"])
def test_linear_trees_as_in_tam(simd_level, n_leaves, strategy):
    levels = np.arange(1, n_leaves) / n_leaves
    cuts = np.quantile(X, levels) if strategy == "quantile" else 2 * levels - 1
    leaves = np.eye(n_leaves)[cuts.searchsorted(X)]
    term = f"lt(x, z, max_leaves={n_leaves}, split_strategy={strategy}, ap=-2)"
    model = fitted(term, smoothing="fixed", tam_compatible=True)
    basis, penalty = np.hstack([leaves, np.pi * U[:, 1:2] * leaves]), np.repeat([1, 2], n_leaves)
    assert_fits(model, basis, 1e-2 * penalty, ridge=1e-6, intercept_penalty=1e-9)


def test_fourier_categories():
    angles = np.pi / 2 * unit(FRAME["level"])[:, None] * [1, 2]
    basis = np.hstack([np.cos(angles), np.sin(angles)])
    assert_fits(fitted("c(level, topo='fourier', ap=-1)"), basis, 0.2)
    assert_fits(fitted("c(kind, topo='fourier', levels=[a, b, c], ap=-1)"), basis, 0.2)


def test_a_graph_joins_the_nearest_levels():
    place = np.array([0.0, 10, 1])[FRAME["level"]] + 0.1 * X
    laplacian = np.array([[1, 0, -1], [0, 1, -1], [-1, -1, 2]]) + 1e-4 * np.eye(3)
    frame = FRAME | {"v": place}
    model = fitted("c(kind, topo='graph', coords='v', k_neighbors=1, ap=0)", frame)
    assert_fits(model, np.eye(3)[FRAME["level"]], laplacian)


def test_a_graph_places_a_level_with_one_row_among_many():
    level = np.append(np.arange(5 * SAMPLE_ROWS) % 3, 3)
    frame = {"level": level, "x": np.array([0, 1, 5, 5.1])[level], "y": 1.0 * level}
    effect = learned(fitted("c(level, topo='graph', coords='x', k_neighbors=1)", frame))
    assert_array_equal(effect.edges, [[0, 1, 2, 3], [1, 0, 3, 2]])


@pytest.mark.parametrize("term", ["rbf(x, 5", "n(x, 5", "t(x, 2", "lt(x", "phys(x, neural"])
def test_the_seed_decides_the_draw(term):
    first, again, other = (fitted(f"{term}, seed={s})").predict(FRAME) for s in (1, 1, 2))
    assert_array_equal(first, again)
    assert np.abs(first - other).max() > 1e-6


class Sampler(Effect):
    needs_sample = True

    def learn(self, training):
        self.points, self.weights = training.weighted_sample(self.inputs())

    def basis(self, u):
        return u


def test_a_large_sample_depends_on_neither_order_nor_chunks_nor_target(rng):
    frame = sample_frame(3 * SAMPLE_ROWS)
    frame["x"][::2] = 0
    model = tf.AdditiveModel([Sampler("x")], target="y", group="site")
    whole = learned(model.fit(frame))
    parts = np.array_split(rng.permutation(3 * SAMPLE_ROWS), [5, 14_000])
    chunked = learned(model.fit_chunks([rows_of(frame | {"y": frame["z"]}, p) for p in parts]))
    assert_array_equal(whole.points, chunked.points)
    assert_allclose(whole.weights, chunked.weights)
    assert len(whole.points) >= SAMPLE_ROWS - 2  # The groups' ends coincide.
    assert_allclose(np.quantile(whole.points, [0.25, 0.5, 0.75]), [-0.5, 0, 0.5], atol=0.03)


@pytest.mark.parametrize(
    "term", ["rbf(x, 9, others=z)", "rbf(x, 9, kernel=tps)", "t(x, 3, 2, None, quantile)"]
)
@pytest.mark.parametrize("group", [None, "site"])
def test_a_large_sample_does_not_depend_on_units(term, group):
    frame = sample_frame(3 * SAMPLE_ROWS)
    moved = frame | {"x": 1.8 * frame["x"] + 32, "z": frame["z"] / 1000}
    model = tf.AdditiveModel(f"y ~ {term}", group=group)
    assert_allclose(model.fit(moved).predict(moved), model.fit(frame).predict(frame), atol=1e-6)


def test_repeated_rows_do_not_crowd_others_out_of_the_sample():
    x = np.arange(24).repeat(np.arange(24) * 200 + 1)
    effect = learned(tf.AdditiveModel([Sampler("x")], target="y").fit({"x": x, "y": x % 2}))
    assert_allclose(effect.points[:, 0], np.linspace(-1, 1, 24))
    assert_array_equal(effect.weights, np.bincount(x))


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("pid(x, w=3, d_pen=1)", r"(?s)rolling\(3.*l\('x_change'\)"),
        ("n(x, orthogonalize=True)", "orthogonalize=True is not offered"),
        ("t(x, orthogonalize=True)", "orthogonalize=True is not offered"),
        ("phys(x, knots=3)", "knots"),
        ("phys(x, basis='fourier', k=3)", "'k'"),
        ("phys(x, D2=0)", "operator is zero"),
        ("phys(x, k=1, D5=1)", "too small"),
        ("rbf(x, kernel='tps', gamma=1)", "takes neither gamma nor nu"),
        ("rbf(x, others='z', kernel='tps', m=1)", "m must be"),
        ("rbf(x, n_centers=10001)", "n_centers must be"),
        ("c(kind, topo='graph')", "go together"),
        ("c(kind, topo='fourier')", "pass levels="),
        ("s(x, others='z')", "no argument 'others'"),
    ],
)
def test_refusals(term, message):
    with pytest.raises(ValueError, match=message):
        fitted(term)


@pytest.mark.parametrize(
    "term",
    [
        "n(x, 1e9)",
        "t(x, 1e9)",
        "lt(x, max_leaves=1e9)",
        "w(x, 30, 1e9)",
        "phys(x, k=1e9)",
        f"t({list('xzv' * 20)}, max_depth=30)",
        f"rbf({list('xzv' * 20)}, kernel='tps')",
    ],
)
def test_a_basis_too_large_is_refused_before_it_is_built(term):
    with pytest.raises(MemoryError, match="this machine has"):
        fitted(term)


@pytest.mark.parametrize(
    "build",
    [
        lambda: Leaves(1, [[1]], [[0.0]], [[1]], 1.0),
        lambda: Leaves(1, [[0]], [[0.0]], [[-1]], 1.0),
        lambda: Leaves(1, [[0, 0]], [[0.0]], [[1, 1]], 1.0),
        lambda: Leaves(1, [[0, 0]], [[0.0, 0.0]], [[2**30, 2**30]], 1.0),
        lambda: Layer(Layer(None, np.ones((1, 2))), np.ones((3, 1))),
        lambda: Layer(None, np.ones((1, 3)), "relu", [1.0, 2.0]),
        lambda: Layer(None, np.ones((0, 3))),
        lambda: Radial([[0.0]], "gauss", []),
        lambda: Radial([[0.0]], "gauss", [1], exponents=[[1, 1]]),
        lambda: Radial([[0.0]], "gauss", [1], table=Layer(None, [[1.0]])),
    ],
)
def test_kernels_refuse_arrays_that_do_not_match(build):
    with pytest.raises(ValueError):
        evaluate(build(), np.zeros((1, 1)))
