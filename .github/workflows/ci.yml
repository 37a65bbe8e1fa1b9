name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
    - uses: actions/checkout@v4
    - uses: actions/setup-python@v5
      with:
        python-version: "3.11"
    # The run builds two environments, each with PyTorch's CUDA libraries.
    - name: Make room on the disk
      run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
    - uses: actions/cache@v4
      with:
        path: ~/.cache/huggingface/hub
        key: test-models
    - run: bash .ci/run
