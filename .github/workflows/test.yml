# This workflow passes actionlint, but it has never been run. See docs/reference/tested.md.
name: test

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  smoke:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, windows-2025]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install OpenMP, which XGBoost and LightGBM need on a Mac
        if: runner.os == 'macOS'
        run: brew install libomp
      - name: Run the smoke test
        shell: bash
        run: python ci/smoke.py | tee -a "$GITHUB_STEP_SUMMARY"

  tests:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Install the system's packages, run the linters, and run ci/test
        run: .ci/run
