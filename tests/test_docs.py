"""The examples of the README, the manual and the docstrings run."""

import doctest
import importlib
import pkgutil
import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import tamfast as tf

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MODULES = [module.name for module in pkgutil.walk_packages(tf.__path__, "tamfast.")]
PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


def python_blocks(page):
    """Each block, padded so that a traceback gives its line in the page."""
    text = page.read_text(encoding="utf-8")
    return [
        "\n" * text.count("\n", 0, found.start(1)) + found[1]
        for found in PYTHON_BLOCK.finditer(text)
    ]


def docstring_examples():
    modules = map(importlib.import_module, MODULES)
    return [
        test for module in modules for test in doctest.DocTestFinder().find(module) if test.examples
    ]


@pytest.fixture(autouse=True)
def empty_folder_and_no_screen(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("Agg")
    yield
    plt.close("all")


@pytest.mark.parametrize("page", [*filter(python_blocks, PAGES)], ids=lambda page: page.name)
def test_page_runs(page):
    namespace = {"__name__": "__main__"}
    for block in python_blocks(page):
        exec(compile(block, page, "exec"), namespace)


@pytest.mark.parametrize("example", docstring_examples(), ids=lambda example: example.name)
def test_docstring_shows_what_its_example_prints(example):
    assert doctest.DocTestRunner(verbose=False).run(example).failed == 0
