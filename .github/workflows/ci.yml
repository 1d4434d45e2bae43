name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  linux:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          # scripts/released builds an earlier commit.
          fetch-depth: 0
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      - name: Allow the tests their user namespaces
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: scripts/lint
      - name: Build, package and test
        run: scripts/test
      - run: scripts/tracked
      - run: scripts/released
      - uses: actions/upload-artifact@v4
        with:
          name: tenure-${{ runner.os }}-${{ runner.arch }}
          path: dist/
          if-no-files-found: error

  licences:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: scripts/licences

  # tests/ needs Linux's namespaces, so these get the unit tests that need none, and scripts/smoke.
  others:
    strategy:
      fail-fast: false
      matrix:
        include:
          - runner: macos-15
            binary: target/release/tenure
          - runner: windows-2025
            binary: target/release/tenure.exe
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    env:
      BINARY: ${{ matrix.binary }}
    steps:
      - name: Keep the scripts' line ends
        run: git config --global core.autocrlf false
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy
      - run: cargo clippy --locked --workspace --all-features -- -D warnings
      - run: cargo test --locked --lib --package tenure-proto --package tenure-os --package tenure-keeper
      - if: runner.os == 'Windows'
        run: cargo test --locked --package tenure-cli --test windows
      - run: cargo build --release --locked --package tenure-cli
      - run: python scripts/smoke "$BINARY"
      - uses: actions/upload-artifact@v4
        with:
          name: tenure-${{ runner.os }}-${{ runner.arch }}
          path: ${{ matrix.binary }}
          if-no-files-found: error
