name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-latest, select: --exhaustive }
          - { os: macos-latest, select: --exhaustive }
          - { os: windows-latest, select: '-m "windows or not real_trainer" --ignore tests/test_kills.py' }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    env:
      UV_NO_SYNC: "1"
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # the upgrade tests install an earlier commit
      - uses: astral-sh/setup-uv@v6
      - run: uv venv --python 3.11
      - run: uv pip install --constraint constraints.txt --group dev --editable .
      - run: uv run ruff check
      - run: uv run mypy
      - run: uv run lint-imports
      - run: uv run mlagents-mcp demo
      - run: uv run pytest ${{ matrix.select }}
