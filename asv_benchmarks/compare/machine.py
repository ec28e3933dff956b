"""The machine's description and its two measured limits."""

import os
import platform
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import numpy as np
from benchmarks.case import Work
from threadpoolctl import threadpool_info, threadpool_limits

from .timing import best_time

THREADS = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class Limits:
    flops_per_second: float
    bytes_per_second: float

    def seconds(self, work: Work) -> float:
        return max(work.flops / self.flops_per_second, work.bytes_read / self.bytes_per_second)


def measure_limits(budget: float) -> Limits:
    """Take each limit as the better of BLAS's own threads and one thread of ours per core."""
    square = np.ones((2000, 2000))
    vector = np.ones(100_000_000)  # Far larger than any cache.
    strips, pieces = np.array_split(square, THREADS), np.array_split(vector, THREADS)
    multiply = best_time(lambda: square @ square, budget)[0]
    read = best_time(lambda: vector @ vector, budget)[0]
    with threadpool_limits(1), ThreadPoolExecutor(THREADS) as pool:
        split_multiply = best_time(lambda: list(pool.map(lambda a: a @ square, strips)), budget)[0]
        split_read = best_time(lambda: list(pool.map(np.dot, pieces, pieces)), budget)[0]
    return Limits(
        2 * len(square) ** 3 / min(multiply, split_multiply), vector.nbytes / min(read, split_read)
    )


def describe(limits: Limits) -> list[str]:
    blas = {
        f"{pool['internal_api']} {pool['version']}, {pool.get('architecture', 'unknown')} kernel, "
        f"{pool['num_threads']} threads"
        for pool in threadpool_info()
        if pool["user_api"] == "blas"
    }
    requirements = (Path(__file__).parents[1] / "requirements.txt").read_text()
    packages = ["tamfast", "numpy", "scipy", *re.findall(r"^[\w-]+", requirements, re.MULTILINE)]
    return [
        f"CPU: {_cpu_name()}, {THREADS} threads",
        f"Measured float64 peak: {limits.flops_per_second / 1e9:.0f} GFLOP/s",
        f"Measured read bandwidth: {limits.bytes_per_second / 1e9:.1f} GB/s",
        f"BLAS: {'; '.join(sorted(blas))}",
        f"Python {platform.python_version()}, "
        + ", ".join(f"{name} {_version(name)}" for name in packages),
    ]


def _cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    names = re.findall(r"model name\s*: (.*)", info.read_text()) if info.exists() else []
    return names[0] if names else platform.processor() or platform.machine()


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "missing"
