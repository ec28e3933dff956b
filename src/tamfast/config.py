"""What tamfast runs on."""

from importlib.metadata import version

from ._kernels.simd import get_simd_level, simd_levels
from .data.threads import blas_controller, get_num_threads


def show_config() -> None:
    """Print the versions, the SIMD level, the thread count and the BLAS libraries in use."""
    print(", ".join(f"{name} {version(name)}" for name in ("tamfast", "numpy", "scipy")))
    print(f"SIMD: {get_simd_level()} (this CPU runs {', '.join(simd_levels())})")
    print(f"Threads: {get_num_threads()}")
    for library in blas_controller().info():
        kernel = library.get("architecture") or "default"
        print(f"BLAS: {library['internal_api']} {library['version']}, {kernel} kernel")
