# Each target makes its own virtual environment, so a fresh clone needs only Python and a C compiler.
PYTHON ?= python3
SOURCES := pyproject.toml meson.build $(shell find src -type f -not -name '*.pyc')

.PHONY: demo test lint bench clean

.venv-%/pyvenv.cfg:
	$(PYTHON) -m venv $(@D)

# The stem names both the environment and the extra that it installs.
.venv-%/installed: .venv-%/pyvenv.cfg $(SOURCES)
	$(@D)/bin/python -m pip install --quiet ".[$*]"
	touch $@

.PRECIOUS: .venv-%/pyvenv.cfg .venv-%/installed

demo: .venv-demo/installed
	.venv-demo/bin/python examples/demo.py

test: .venv-test/installed
	.venv-test/bin/python -m pytest

lint: .venv-test/installed
	.venv-test/bin/python -m pip install --quiet cython-lint import-linter mypy ruff
	.venv-test/bin/ruff check .
	.venv-test/bin/ruff format --check .
	.venv-test/bin/cython-lint $$(git ls-files '*.pyx' '*.pxd')
	.venv-test/bin/mypy

clean:
	rm -rf .venv-* build dist
