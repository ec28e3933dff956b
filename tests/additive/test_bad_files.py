"""A longer search: MODEL_FILE_MUTATIONS=20000 pytest tests/additive/test_bad_files.py"""

import contextlib
import copy
import os
import pickle
import random
import warnings

import numpy as np
import pytest
from model_files import EVERY_TERM, pack, rows, sealed, unpack

import tamfast as tf

TRAIN, TEST = rows(200, 0), rows(30, 1)
N_MUTATIONS = int(os.environ.get("MODEL_FILE_MUTATIONS", "60"))
ODD_VALUES = [None, True, -1, 0, 1, 2, 17, 10**6, 2**31 - 1, 2**64, 0.5, 1e308, float("nan")]
ODD_VALUES += ["", "auto", "x", "kind", "Tensor", "Effect", "int64", "F", [], {}, [[]], [3, 1]]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.tamfast"


def saved(path, terms="s(x) + c(kind)"):
    tf.AdditiveModel(f"y ~ {terms}", group="g").fit(TRAIN).save(path)
    return path.read_bytes()


def refuses(path, content, message):
    path.write_bytes(content)
    with pytest.raises(ValueError, match=message):
        tf.load(path)


def test_truncated_foreign_damaged_and_newer_files(path):
    content = saved(path)
    for size in [0, 5, 27, 28, 500, len(content) - 1]:
        refuses(path, content[:size], "truncated")
    for foreign in [b"x,y\n1,2\n", pickle.dumps([0] * 99)]:
        refuses(path, foreign, "not a tamfast model file")
    refuses(path, content + b"\0", "damaged")
    refuses(path, content[:-99] + bytes([content[-99] ^ 1]) + content[-98:], "checksum")
    refuses(path, pack(*unpack(content), version=2), "version 2.*upgrade tamfast")
    refuses(path, pack(b"[" * 100_000, b""), "inconsistent")


@pytest.mark.parametrize(
    "place, value, message",
    [
        ("terms 0 effect class", "Popen", "class 'Popen'"),
        ("terms 0 effect attributes k", 10**9, "'cross_products' must"),
        ("terms 0 effect attributes deg", 99, "deg must"),
        ("terms 0 effect attributes p", 10**9, "p must"),
        ("terms 0 effect attributes compiled", 1, "cannot have the attribute"),
        ("settings formula", "y ~ s(z) + c(kind)", "not those of its formula"),
        ("training groups", ["a", "a", "b"], "distinct labels"),
        ("training groups", ["b", "a", "c"], "must ascend"),
        ("fit shifts array shape", [2**30, 0], "larger than its data"),
        ("fit shifts array shape", [2**30, 2**30], "larger than its data"),
        ("fit shifts array dtype", "object", "cannot have the type"),
        ("fit shifts array offset", 10**9, "inconsistent"),
        ("fit turns", 1, "'turns' is missing or unknown"),
        ("fit coefficients array shape", [3, 2], "'coefficients' must"),
    ],
)
def test_inconsistent_files(place, value, message, path):
    document, data = unpack(saved(path))
    *parents, last = (int(key) if key.isdigit() else key for key in place.split())
    node = document
    for key in parents:
        node = node[key]
    node[last] = value
    refuses(path, pack(document, data), message)


def places(node):
    if isinstance(node, dict | list):
        for key in list(node) if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from places(node[key])


def mutated(content, rng):
    """With a valid checksum, so that the change reaches the checks behind it."""
    if rng.random() < 0.3:
        changed = bytearray(content[:-4])
        for _ in range(rng.choice([1, 2, 8])):
            changed[rng.randrange(len(changed))] = rng.randrange(256)
        return sealed(changed)
    document, data = unpack(content)
    found = list(places(rng.choice([document, document["terms"] or document])))
    (node, key), (other, its_key), chance = rng.choice(found), rng.choice(found), rng.random()
    if chance < 0.1:
        del node[key]
    else:
        node[key] = copy.deepcopy(other[its_key] if chance < 0.3 else rng.choice(ODD_VALUES))
    return pack(document, data)


@pytest.mark.parametrize("term", EVERY_TERM)
def test_a_mutated_file_is_refused_or_usable(term, path):
    content, rng, n_refused = saved(path, f"l(v) + {term}"), random.Random(term), 0
    for _ in range(N_MUTATIONS):
        path.write_bytes(mutated(content, rng))
        with warnings.catch_warnings(action="ignore"):
            try:
                model = tf.load(path)
            except ValueError:
                n_refused += 1
                continue
            # The file may now name other columns or levels than the frame has.
            with contextlib.suppress(ValueError, KeyError, TypeError):
                assert np.shape(model.predict(TEST)) == (30,)
                model.partial_fit(TEST)
    assert 0 < n_refused < N_MUTATIONS
