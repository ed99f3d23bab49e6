name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
      # Builds are keyed by their content, so an older cache is never wrong, only less complete.
      - uses: actions/cache@v4
        with:
          path: ~/.cache/tilemac
          key: tilemac-${{ runner.os }}-${{ hashFiles('pyproject.toml', 'hw/**', 'sim/**', 'firmware/**') }}
          restore-keys: tilemac-${{ runner.os }}-
      # This also installs Chromium if the runner has none, and drives the explain page in it.
      - run: .ci/run
        env:
          # For `make test-torch`: uv knows where PyTorch's CPU build is.
          INSTALL_TORCH: pipx run uv pip install --python build/torch/bin/python --torch-backend cpu
      - run: .venv/bin/python -m tilemac cache prune --days 1
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: test-results
          path: |
            build/junit.xml
            tilemac-failures/

  install:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
          cache: pip
      - run: make test-install

  minimum:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: make test-minimum
