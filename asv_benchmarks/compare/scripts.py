"""Run a peer in another process. Arrays travel as column-major float64 files, untimed."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from benchmarks.case import Script, Unavailable

from .machine import THREADS
from .timing import wait_until_idle

ROOT = Path(__file__).parents[1]
PYTHON_VARIABLE = "TAMFAST_ADELIE_PYTHON"


def run_script(script: Script, budget: float) -> tuple[float, np.ndarray]:
    command = _command(script.file)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for key, array in script.arrays.items():
            np.asarray(array, dtype=float).ravel(order="F").tofile(folder / key)
        request = {
            "shapes": {key: np.shape(array) for key, array in script.arrays.items()},
            "options": {**script.options, "threads": THREADS},
            "budget": budget,
        }
        (folder / "request.json").write_text(json.dumps(request))
        wait_until_idle()
        _output([*command, name])
        reply = json.loads((folder / "reply.json").read_text())
        return reply["seconds"], np.fromfile(folder / "answer").reshape(reply["shape"], order="F")


def describe() -> str:
    """The versions of the peers that live outside this environment."""
    in_r = (
        "cat('R ', format(getRversion()), ' (', basename(extSoftVersion()['BLAS']), '), mgcv ', "
        "format(packageVersion('mgcv')), ', glmnet ', format(packageVersion('glmnet')), sep='')"
    )
    in_python = "from importlib.metadata import version; print('adelie', version('adelie'))"
    versions = []
    for label, file, query in [("R", ".R", ["-e", in_r]), ("adelie", ".py", ["-c", in_python])]:
        try:
            versions.append(_output([_command(file)[0], *query]).strip())
        except (Unavailable, RuntimeError, OSError):
            versions.append(f"{label} missing")
    return ", ".join(versions)


def _command(file: str) -> list[str]:
    if file.endswith(".R"):
        if (rscript := shutil.which("Rscript")) is None:
            raise Unavailable("Rscript is not on PATH")
        return [rscript, "external/harness.R", f"external/{file}"]
    if PYTHON_VARIABLE not in os.environ:
        raise Unavailable(f"{PYTHON_VARIABLE} is not set")
    return [os.path.abspath(os.environ[PYTHON_VARIABLE]), "-m", f"external.{Path(file).stem}"]


def _output(command: list[str]) -> str:
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(done.stderr[-400:])
    return done.stdout
