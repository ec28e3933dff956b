# Each target makes its own virtual environment, so a fresh clone needs only Python and a C compiler.
PYTHON ?= python3
BUILD_TOOLS := cython meson-python ninja scipy
SOURCES := pyproject.toml meson.build meson.options $(shell find src -type f -not -name '*.pyc')
COMMA := ,
WHEEL = $$(echo build/wheel/*.whl)

# Starts a command in the environment .venv-$(1).
within = PATH="$(CURDIR)/.venv-$(1)/bin:$$PATH"
install = $(call within,$(1)) python -m pip install --quiet --disable-pip-version-check
# Builds incrementally in build/$(1)-objects, with the options $(2), and leaves a wheel in build/$(1).
build_wheel = rm -rf build/$(1) && $(call within,build) python -m pip wheel --quiet --no-deps \
	--no-build-isolation --wheel-dir build/$(1) -Cbuild-dir=build/$(1)-objects $(2) .

.PHONY: demo test lint docs sanitize bench hosts cython-host clean
.SECONDARY:

demo: .venv-demo/installed
	.venv-demo/bin/python examples/demo.py

test: .venv-test/installed
	.venv-test/bin/python -m pytest

lint: .venv-test/installed
	$(call install,test) cython-lint import-linter mypy ruff
	.venv-test/bin/ruff check .
	.venv-test/bin/ruff format --check .
	$(call within,test) cython-lint $$(find src examples -name '*.pyx' -o -name '*.pxd')
	.venv-test/bin/mypy
	.venv-test/bin/lint-imports

docs: .venv-docs/installed
	.venv-docs/bin/sphinx-build --fail-on-warning --fresh-env --quiet docs docs/_build/html

# Needs Linux and gcc. Python is not instrumented, so the runtime is preloaded (with the C++ one,
# whose exceptions it intercepts), and Python's own leaks at exit are not reported.
# The test of 2^31 elements is too slow when instrumented.
sanitize: .venv-build/tools .venv-sanitize/pyvenv.cfg
	$(call build_wheel,sanitize,-Csetup-args=-Dboundscheck=true -Csetup-args=-Ddebug=true \
		-Csetup-args=-Doptimization=1 -Csetup-args=-Db_sanitize=address$(COMMA)undefined)
	$(call install,sanitize) "$$(echo build/sanitize/*.whl)[test]"
	$(call install,sanitize) --force-reinstall --no-deps build/sanitize/*.whl
	LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so)" \
		ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 PYTHONMALLOC=malloc \
		UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1 \
		.venv-sanitize/bin/python -m pytest --capture=sys -k "not two_to_the_31"

bench: .venv-peers/requirements
	cd asv_benchmarks && ../.venv-peers/bin/python -m compare
	cd asv_benchmarks && ../.venv-peers/bin/python -m compare sweep

hosts: .venv-peers/requirements
	cd examples/hosts && ../../.venv-peers/bin/python -m unittest
	cd examples/hosts && ../../.venv-peers/bin/python tam_host.py
	cd examples/hosts && ../../.venv-peers/bin/python pygam_host.py

cython-host: .venv-cython-host/installed
	$(call install,cython-host) meson-python ninja cython pytest
	$(call install,cython-host) --no-build-isolation --no-deps ./examples/cython_host
	.venv-cython-host/bin/pytest examples/cython_host

clean:
	rm -rf .venv-* build dist docs/_build

.venv-%/pyvenv.cfg:
	$(PYTHON) -m venv $(@D)

.venv-build/tools: .venv-build/pyvenv.cfg
	$(call install,build) $(BUILD_TOOLS)
	touch $@

# All the environments share one wheel, since compiling is the slow part.
build/wheel/built: .venv-build/tools $(SOURCES)
	$(call build_wheel,wheel)
	touch $@

# An environment gets the extra of its own name. The second call replaces a wheel of equal version.
.venv-%/installed: .venv-%/pyvenv.cfg build/wheel/built
	$(call install,$*) "$(WHEEL)$(patsubst %,[%],$(filter $*,demo test docs))"
	$(call install,$*) --force-reinstall --no-deps $(WHEEL)
	touch $@

.venv-peers/requirements: .venv-peers/installed asv_benchmarks/requirements.txt
	$(call install,peers) --requirement asv_benchmarks/requirements.txt
	touch $@
