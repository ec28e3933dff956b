import signal

import numpy as np
import pytest
from hypothesis import settings

import tamfast as tf

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=tf.simd_levels())
def simd_level(request):
    tf.set_simd_level(request.param)
    yield request.param
    tf.set_simd_level(tf.simd_levels()[0])


@pytest.fixture(autouse=True)
def default_threads():
    yield
    tf.set_num_threads(None)


@pytest.fixture(autouse=True, scope="session")
def ctrl_c_is_heard():
    """A shell starts background jobs with SIGINT ignored, and a test of Ctrl-C would never end."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture
def no_room_for_a_gram(monkeypatch):
    """Sparse designs of any size take the iterative route."""
    monkeypatch.setattr("tamfast.solvers.least_squares.iterative._SMALL_ORDER", 0)
    monkeypatch.setattr("tamfast.solvers.least_squares.iterative.spare_bytes", lambda needed: -1)
