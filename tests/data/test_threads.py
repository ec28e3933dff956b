"""Living inside other programs."""

import gc
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import regression
from scipy import sparse

import tamfast as tf
from tamfast.data.threads import Split, blas_controller


@pytest.fixture
def problem(rng):
    return regression(rng, 60_000, 12)


def run_python(code, **environment):
    command = [sys.executable, "-c", code]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_bits_repeat_and_thread_counts_agree(problem):
    first = tf.solve(*problem).coef
    for n_threads in (1, 3, 8):
        tf.set_num_threads(n_threads)
        coef = tf.solve(*problem).coef
        assert_array_equal(tf.solve(*problem).coef, coef)
        assert_allclose(coef, first, rtol=1e-12)


def test_calls_from_eight_threads_agree_and_restore_blas(problem):
    limits = blas_controller().info()
    expected = tf.solve(*problem).coef
    with ThreadPoolExecutor(8) as pool:
        for fit in pool.map(lambda _: tf.solve(*problem), range(32)):
            assert_array_equal(fit.coef, expected)
    assert blas_controller().info() == limits


def test_any_thread_can_hold_blas_and_any_other_release_it():
    def limits():
        return [library["num_threads"] for library in blas_controller().info()]

    guard = tf.single_threaded_blas()
    before = limits()
    with guard:
        pass
    with ThreadPoolExecutor(1) as pool:
        pool.submit(guard.__enter__).result()
        assert set(limits()) <= {1}
        with guard:
            pool.submit(guard.__exit__).result()
            assert set(limits()) <= {1}
        assert limits() == before


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize(
    "start", sorted({"fork", "spawn"} & {*multiprocessing.get_all_start_methods()})
)
def test_a_child_process_gives_the_same_answer(problem, start):
    expected = tf.solve(*problem).coef
    with multiprocessing.get_context(start).Pool(1) as pool:
        assert_array_equal(pool.apply_async(tf.solve, problem).get(timeout=120).coef, expected)


@pytest.mark.parametrize("n_threads", [1, 2])
def test_ctrl_c_stops_a_call_of_hours(n_threads):
    tf.set_num_threads(n_threads)
    X = np.broadcast_to(np.arange(100.0), (10**11, 100))
    threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        tf.gram(X, X[:, 0])
    assert tf.solve([1, 2], [1, 3]).coef == [2]


def test_an_error_in_a_worker_reaches_the_caller():
    tf.set_num_threads(2)
    with pytest.raises(ZeroDivisionError):
        Split(0, 10, 1e9).run(lambda slot, start, stop: 1 / (1 - slot))


def test_omp_num_threads_is_honoured(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert tf.get_num_threads() == 1


def test_import_is_quiet_and_light():
    code = (
        "import sys, threading, tamfast\n"
        "heavy = {'narwhals', 'pandas', 'threadpoolctl', 'tqdm', 'sklearn', 'matplotlib'}\n"
        "print(heavy & set(sys.modules), threading.active_count())"
    )
    assert run_python(code).strip() == "set() 1"


def test_show_config(capsys, simd_level):
    tf.show_config()
    assert f"SIMD: {simd_level}" in capsys.readouterr().out


def test_every_public_name_resolves():
    assert all(getattr(tf, name).__doc__ for name in tf.__all__)
    assert set(tf.__all__) <= set(dir(tf))


def test_calls_leak_nothing(rng):
    X, y = regression(rng, 30, 3)
    frame, bad = {"x": X[:, 0], "g": y > 3, "y": y}, np.where(X > 1, np.nan, X)

    def use(times):
        for _ in range(times):
            tf.solve(X, y).predict(X)
            tf.lasso(X, y, 0.1)
            tf.AdditiveModel("y ~ s(x) + c(g)").fit(frame).predict(frame)
            with pytest.raises(ValueError, match="NaN"):
                tf.solve(bad, y)
        gc.collect()
        return sys.getallocatedblocks(), sys.getrefcount(X), psutil.Process().memory_info().rss

    (blocks, references, memory), after = use(100), use(500)
    assert after[0] - blocks < 250
    assert after[1] == references
    # AddressSanitizer holds on to freed memory.
    assert after[2] - memory < 5e6 or "ASAN_OPTIONS" in os.environ


@pytest.mark.skipif(
    sys.platform != "linux" or "ASAN_OPTIONS" in os.environ, reason="needs RLIMIT_AS"
)
def test_a_memory_cap_gives_an_error_and_a_usable_library():
    code = """
import resource, numpy as np, psutil, tamfast as tf
X = np.broadcast_to(0.0, (9000, 6000))
tf.solve(np.eye(300), np.ones(300))
cap = psutil.Process().memory_info().vms + 150_000_000
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
try:
    tf.solve(X, X[:, 0])
except MemoryError:
    print(tf.solve([1, 2], [1, 3]).coef)
"""
    assert run_python(code).strip() == "[2.]"


def test_an_error_in_a_compiled_task_reaches_the_caller_and_frees_its_thread(problem):
    tf.set_num_threads(2)
    X = sparse.csr_array(problem[0])
    X.indices[-1] = 99
    n_threads = tf.solve(*problem) and threading.active_count()
    for _ in range(5):
        with pytest.raises(ValueError, match="column index outside"):
            tf.gram(X, problem[1])
    assert threading.active_count() == n_threads
