name: Benchmarks

on:
  pull_request:

permissions:
  contents: read

concurrency:
  group: benchmarks-${{ github.ref }}
  cancel-in-progress: true

jobs:
  compare-with-base:
    runs-on: ubuntu-latest
    defaults:
      run:
        shell: bash
        working-directory: asv_benchmarks
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: pip install asv virtualenv
      - run: asv machine --yes
      # HEAD is the pull request merged into its base. Shared runners are too noisy for a smaller
      # factor, and an error near rounding level can change by any factor, so errors are left out.
      - run: >-
          asv continuous --factor 1.3 --interleave-rounds --split --show-stderr
          --bench '^suite\.(?!Sweep)\w+\.(time|peakmem)_' HEAD^1 HEAD
