# A tag vVERSION publishes everything. Started by hand, it builds and tries the release, and publishes nothing.
# docs/internals/releasing.md lists what must be set up first.
name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  # A tag can be put on any commit.
  tests:
    uses: ./.github/workflows/ci.yml

  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    container:
      # The glibc that is linked is Debian's. Wine runs in namespaces of its own, which takes privileges.
      image: rust:1.95-bookworm
      options: --privileged
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: git config --global safe.directory "$PWD"
      - name: Check the tag and the address against Cargo.toml
        if: github.event_name == 'push'
        run: |
          PYTHONPATH=scripts python3 -c '
          import os, sys
          from releasing import project
          wanted = "{GITHUB_SERVER_URL}/{GITHUB_REPOSITORY}/releases/download/{GITHUB_REF_NAME}".format(**os.environ)
          if project.downloads() != wanted:
              sys.exit(f"the version and repository of tenure-cli give {project.downloads()}, not {wanted}")'
      # Debian keeps the source of only its newest glibc.
      - run: apt-get update -qq && apt-get install -y -qq libc6-dev python3-venv
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
      - run: scripts/licences
      - run: scripts/release
      - uses: actions/upload-artifact@v4
        with:
          name: release
          path: dist/release/
          if-no-files-found: error

  # Nothing is published unless each binary works on a real machine of its kind.
  try:
    needs: build
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2025]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - uses: actions/download-artifact@v5
        with:
          name: release
          path: release
      - run: python -m pip install --no-index --only-binary tenure --find-links release tenure
      - run: python scripts/smoke "$(python -c 'import tenure; print(tenure.binary())')"
      - if: runner.os != 'Windows'
        run: sh release/install.sh --from release && ~/.local/bin/tenure run -- true
      - name: Try the npm packages
        run: |
          # Without a manifest of its own, npm would take the checkout for the project.
          mkdir project && cd project && echo {} >package.json
          npm install --offline ../release/npm/tenure-[0-9]*.tgz \
            ../release/npm/tenure-"$(node --print 'process.platform + "-" + process.arch')"-*.tgz
          python ../scripts/smoke "$(node --print 'require("tenure").binaryPath()')"

  # First, since the other packages point to the sources that are here.
  github:
    if: github.event_name == 'push'
    needs: [tests, try]
    runs-on: ubuntu-24.04
    environment: release
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: release
      - name: Publish the files
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: find . -maxdepth 1 -type f -exec gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes {} +
      - name: Tag the Go module
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh api "repos/$GITHUB_REPOSITORY/git/refs" -f "ref=refs/tags/sdk/go/$GITHUB_REF_NAME" -f "sha=$GITHUB_SHA"

  pypi:
    needs: github
    runs-on: ubuntu-24.04
    environment: release
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: release
      - run: mkdir dist && mv ./*.whl "tenure-${GITHUB_REF_NAME#v}.tar.gz" dist/
      - uses: pypa/gh-action-pypi-publish@release/v1
        with:
          skip-existing: true

  npm:
    needs: github
    runs-on: ubuntu-24.04
    environment: release
    permissions:
      id-token: write
    steps:
      - uses: actions/setup-node@v5
        with:
          node-version: 24
          registry-url: https://registry.npmjs.org
      - uses: actions/download-artifact@v5
        with:
          name: release
      - name: Publish the binaries, and then the library that depends on them
        env:
          NODE_AUTH_TOKEN: ${{ secrets.NPM_TOKEN }}
        run: |
          for package in ./npm/tenure-[a-z]*.tgz ./npm/tenure-[0-9]*.tgz; do
            npm publish --access public --provenance "$package"
          done

  crates:
    needs: github
    runs-on: ubuntu-24.04
    environment: release
    env:
      RUSTUP_TOOLCHAIN: "1.95"
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      # scripts/release has verified them.
      - run: cargo publish --workspace --locked --no-verify
        env:
          CARGO_REGISTRY_TOKEN: ${{ secrets.CARGO_REGISTRY_TOKEN }}

  image:
    needs: github
    runs-on: ubuntu-24.04
    environment: release
    permissions:
      packages: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: release
      - name: Push the image
        env:
          TOKEN: ${{ github.token }}
        run: |
          skopeo login --username "$GITHUB_ACTOR" --password-stdin ghcr.io <<<"$TOKEN"
          for tag in "${GITHUB_REF_NAME#v}" latest; do
            skopeo copy --all oci-archive:tenure-image.tar "docker://ghcr.io/${GITHUB_REPOSITORY,,}:$tag"
          done
