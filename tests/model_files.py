"""Data and terms for the tests of model files, and a reader written from the documented format."""

import json
import struct
import zlib

import numpy as np
from every_effect import EVERY_EFFECT

# Small terms with awkward values to store, then any effect that these leave out.
EVERY_TERM = [
    "l(x, raw=True)",
    "s(x, k=4, m_pen=2)",
    "s(z, k=4, cyclic=True)",
    "s(when, k=3, period='24h')",
    "s(x, k=1, by=flag)",
    "f(z, m=2, period=(0, 2))",
    "p(z, deg=2, by=v, ap=-2)",
    "c(kind, unseen='mean')",
    "c(count, n_cat=4, topo='ordinal')",
    "te(s(x, k=1, deg=2), p(z, deg=2))",
    "c(kind, topo='graph', coords='x:z', k_neighbors=1)",
    "c(count, topo='fourier')",
    "rbf(x, n_centers=4, others='z')",
    "rbf(z, n_centers=3, nu=1.2, penalty='kernel')",
    "rbf(x, n_centers=6, kernel='tps', others='v')",
    "n(x, n_neurons=3, n_hidden_layers=2, act='tanh', others='z')",
    "w(z, n_scales=2, n_locations=2)",
    "phys(x, k=2, spline_degree=2, D1=1, D2=0.5)",
    "phys(z, basis='fourier', n_coeffs=2)",
    "phys(v, basis='neural', k=2)",
    "t(x, n_trees=2, max_leaves=5, split_strategy='quantile', sp_alpha=1)",
    "lt(z, slope=x, max_depth=1)",
    "offset(v)",
]
_SYMBOLS = {term.split("(")[0] for term in EVERY_TERM}
EVERY_TERM += [term for term in EVERY_EFFECT if term.split("(")[0] not in _SYMBOLS]


def rows(n_rows, seed):
    rng = np.random.default_rng(seed)
    x, z, v, noise = rng.uniform(size=(4, n_rows))
    return {
        "x": x,
        "z": z,
        "v": v,
        "when": np.datetime64("2024-01-01") + rng.integers(999, size=n_rows).astype("m8[h]"),
        "kind": rng.choice(["a", "b", "é"], n_rows),
        "count": rng.integers(4, size=n_rows),
        "g": rng.choice(["north", "south", "west"], n_rows),
        "flag": rng.uniform(size=n_rows) < 0.5,
        "y": 1 + np.sin(3 * x) + z * v + noise,
    }


def unpack(content):
    """The document and the arrays' data."""
    text_size = struct.unpack_from("<Q", content, 12)[0]
    return json.loads(content[28 : 28 + text_size]), content[28 + text_size : -4]


def sealed(content):
    return bytes(content) + struct.pack("<I", zlib.crc32(content))


def pack(document, data, version=1):
    text = document if isinstance(document, bytes) else json.dumps(document).encode()
    return sealed(b"\x89TAMFAST" + struct.pack("<IQQ", version, len(text), len(data)) + text + data)
