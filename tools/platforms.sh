#!/usr/bin/env bash
# Builds the last commit for every platform, and runs it wherever a Debian x86-64 machine can.
# Usage: tools/platforms.sh [STEP...]. docs/platforms.md describes the steps and what they need.
set -euo pipefail

STEPS=(sdist linux oldest newest git avx2 baseline aarch64 windows macos)
ROOT=$(cd "$(dirname "$0")/.." && pwd)
SCRATCH=$(realpath -m "${SCRATCH:-$ROOT/build/platforms}")
PYTHON=${PYTHON:-python3.11}
NEWEST_PYTHON=${NEWEST_PYTHON:-3.14}
STEP_SECONDS=${STEP_SECONDS:-1800}
SOURCE=$SCRATCH/source
export PATH=$SCRATCH/tools/bin:$PATH PIP_DISABLE_PIP_VERSION_CHECK=1 OPENBLAS_NUM_THREADS=1

# The tests that reach the kernels, and all that they import.
KERNEL_TESTS=(tests/linear tests/effects tests/solvers tests/data/test_threads.py)
KERNEL_PACKAGES=(hypothesis mpmath pandas pytest scikit-learn statsmodels colorama tzdata)

conda_python() { # folder, conda platform, version
  [ -d "$SCRATCH/$1" ] ||
    micromamba create -qy -p "$SCRATCH/$1" --platform "$2" -c conda-forge "python=$3"
}

build_wheel() { # platform tag, then options for `build`
  rm -rf "$SCRATCH/dist/$1"
  _PYTHON_HOST_PLATFORM=$1 python -m build --wheel --no-isolation --skip-dependency-check \
    -o "$SCRATCH/dist/$1" -Cbuild-dir="$SCRATCH/build/$1" "${@:2}" "$SOURCE"
  abi3audit --strict "$SCRATCH/dist/$1"/*.whl
}

cross_build_wheel() { # platform tag, CPU, zig's system, meson's system, then options for `build`
  cat >"$SCRATCH/$1.ini" <<END
[binaries]
c = ['python-zig', 'cc', '-target', '$2-$3']
ar = ['python-zig', 'ar']
python = '${HOST_PYTHON:-$SCRATCH/tools/bin/python}'
[host_machine]
system = '$4'
cpu_family = '$2'
cpu = '$2'
endian = 'little'
[properties]
needs_exe_wrapper = true
END
  build_wheel "$1" -Csetup-args=--cross-file="$SCRATCH/$1.ini" "${@:5}"
}

audit() { # platform tag
  auditwheel repair -w "$SCRATCH/dist/$1" "$SCRATCH/dist/$1"/*.whl
  rm "$SCRATCH/dist/$1"/*-linux_*.whl
}

install_wheel() { # Python, then requirements
  local wheel=("$SCRATCH"/dist/linux-x86_64/*.whl)
  pip --python "$1" install -q --no-compile --upgrade "${wheel[0]}[test]" "${@:2}"
  pip --python "$1" install -q --force-reinstall --no-deps "${wheel[0]}"
}

install_foreign_wheel() { # platform tag, site-packages, then pip's --platform options
  local install=(pip install -q --upgrade --only-binary=:all: --target "${@:2}")
  local wheel=("$SCRATCH/dist/$1"/*.whl)
  [ -d "$2/pytest" ] || "${install[@]}" "${wheel[0]}" "${KERNEL_PACKAGES[@]}"
  "${install[@]}" --no-deps "${wheel[0]}"
}

run_tests() { # a command that starts Python, then --, then options for pytest
  local python=()
  while [ "$1" != -- ]; do python+=("$1") && shift; done
  cd "$SOURCE"
  "${python[@]}" -c "import sys, pytest, tamfast; print(sys.version); tamfast.show_config()
sys.exit(pytest.main())" -q "${@:2}"
}

run_readme() { # Python
  mkdir -p "$SCRATCH/elsewhere"
  cd "$SCRATCH/elsewhere"
  awk '/^```python$/ {inside = 1; next} inside && /^```/ {exit} inside' "$SOURCE/README.md" >first.py
  [ -s first.py ] || { echo "README.md has no Python example" >&2 && return 1; }
  "$1" first.py
}

step_sdist() {
  "$PYTHON" -m venv "$SCRATCH/tools"
  pip install -q abi3audit auditwheel build cython meson-python ninja patchelf scipy ziglang
  rm -rf "$SCRATCH/dist/sdist"
  python -m build --sdist --no-isolation -o "$SCRATCH/dist/sdist" "$ROOT"
  tar -xf "$SCRATCH"/dist/sdist/*.tar.gz -C "$SCRATCH/dist/sdist"
  # Unchanged files keep their dates, so that the next builds are incremental.
  rsync --recursive --checksum --delete "$SCRATCH"/dist/sdist/*/ "$SOURCE"
}

step_linux() {
  build_wheel linux-x86_64
  audit linux-x86_64
  "$PYTHON" -m venv --without-pip "$SCRATCH/linux"
  install_wheel "$SCRATCH/linux/bin/python"
  run_tests "$SCRATCH/linux/bin/python" -- "${KERNEL_TESTS[@]}" -k "avx or baseline"
  run_readme "$SCRATCH/linux/bin/python"
}

step_oldest() {
  local floors
  mapfile -t floors < <(python -c "import sys, tomllib
for requirement in tomllib.load(sys.stdin.buffer)['project']['dependencies']:
    print(requirement.replace('>=', '=='))" <"$SOURCE/pyproject.toml")
  "$PYTHON" -m venv --without-pip "$SCRATCH/oldest"
  install_wheel "$SCRATCH/oldest/bin/python" "${floors[@]}"
  run_tests "$SCRATCH/oldest/bin/python" --
}

step_newest() {
  conda_python newest linux-64 "$NEWEST_PYTHON"
  install_wheel "$SCRATCH/newest/bin/python" numpy scipy
  run_tests "$SCRATCH/newest/bin/python" --
}

step_git() {
  "$PYTHON" -m venv --clear --without-pip "$SCRATCH/git"
  pip --python "$SCRATCH/git/bin/python" install -q "git+file://$ROOT"
  run_readme "$SCRATCH/git/bin/python"
}

# Under emulation, -k keeps the tests that name the CPU's best level, and fails if there are none.
step_avx2() {
  export NPY_DISABLE_CPU_FEATURES=X86_V3 # qemu 7.2 runs NumPy's AVX2 argsort wrongly.
  run_tests qemu-x86_64 -cpu Haswell "$SCRATCH/linux/bin/python" -- "${KERNEL_TESTS[@]}" -k avx2
}

step_baseline() {
  pip --python "$SCRATCH/linux/bin/python" install -q "polars[rtcompat]"
  export OPENBLAS_CORETYPE=Nehalem
  run_tests qemu-x86_64 -cpu Nehalem "$SCRATCH/linux/bin/python" -- "${KERNEL_TESTS[@]}" -k baseline
}

step_aarch64() {
  local python=$SCRATCH/aarch64-python
  conda_python aarch64 linux-aarch64 3.11
  cat >"$python" <<END
#!/bin/sh
exec qemu-aarch64 -cpu cortex-a72 -L /usr/aarch64-linux-gnu "$SCRATCH/aarch64/bin/python3.11" "\$@"
END
  chmod +x "$python"
  HOST_PYTHON=$python cross_build_wheel linux-aarch64 aarch64 linux-gnu.2.17 linux
  audit linux-aarch64
  install_foreign_wheel linux-aarch64 "$SCRATCH/aarch64/lib/python3.11/site-packages" \
    --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64
  run_tests "$python" -- "${KERNEL_TESTS[@]}" -k neon
}

step_windows() {
  conda_python windows win-64 3.11
  cat >"$SCRATCH/windows.json" <<END
{"schema_version": "1.0", "base_prefix": "windows", "platform": "win-amd64",
 "language": {"version": "3.11"}, "implementation": {"name": "cpython"},
 "abi": {"flags": [], "extension_suffix": ".pyd", "stable_abi_suffix": ".pyd"},
 "c_api": {"headers": "include"},
 "libpython": {"dynamic": "libs/python311.lib", "link_extensions": true,
               "dynamic-stableabi": "$SCRATCH/windows/libs/python3.lib"}}
END
  cross_build_wheel win-amd64 x86_64 windows-gnu windows \
    -Csetup-args=-Dpython.build_config="$SCRATCH/windows.json"
  install_foreign_wheel win-amd64 "$SCRATCH/windows/Lib/site-packages" --platform win_amd64
  export WINEPREFIX=$SCRATCH/wine WINEDEBUG=-all
  trap 'wineserver --kill || true' EXIT
  [ -d "$WINEPREFIX" ] || wineboot --init
  # NumPy needs Microsoft's C runtime, a crash must not wait for a debugger, and Python under wine
  # cannot write to a redirected file.
  export WINEDLLOVERRIDES='ucrtbase=n;winedbg.exe=d'
  run_tests wine "$SCRATCH/windows/python.exe" -- "${KERNEL_TESTS[@]}" \
    -k "not polars and not pyarrow" </dev/null 2>&1 | tee "$SCRATCH/windows.out"
  grep -q '^SIMD: avx' "$SCRATCH/windows.out"
}

step_macos() {
  export MACOSX_DEPLOYMENT_TARGET=11.0
  cross_build_wheel macosx-11.0-arm64 aarch64 macos.11.0 darwin
  cross_build_wheel macosx-11.0-x86_64 x86_64 macos.11.0 darwin
}

# Each step is a process of its own, so that it can have a time limit.
if [ "${1:-}" = --step ]; then
  "step_$2"
  exit
fi

[ $# -gt 0 ] || set -- "${STEPS[@]}"
for step; do
  [ "$(type -t "step_$step")" ] || { echo "no step '$step'; choose from ${STEPS[*]}" >&2 && exit 2; }
done
mkdir -p "$SCRATCH/logs"
status=0
for step; do
  SECONDS=0 result=passed log=$SCRATCH/logs/$step.log
  timeout "$STEP_SECONDS" "$0" --step "$step" >"$log" 2>&1 || result=FAILED status=1
  echo "$step: $result in $SECONDS s ($log)"
done
exit "$status"
