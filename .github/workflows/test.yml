name: Test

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
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install PyTorch without its CUDA libraries
        if: runner.os == 'Linux'
        run: python -m pip install "$(grep ^torch requirements.txt)" --index-url https://download.pytorch.org/whl/cpu
      - run: python -m pip install -r requirements.txt -e ".[teach,extras]"
      - run: python tests/run.py
      - name: Drive JupyterLab in a browser
        if: runner.os == 'Linux'
        run: python -m pytest -m browser tests/browser
