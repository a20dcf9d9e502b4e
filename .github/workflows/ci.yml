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
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    # .ci/run needs root on Debian. The tests make network namespaces, mounts and a dockerd, whose
    # limits need the host's cgroups, and whose data in /tmp can't lie on the container's overlay.
    container:
      image: node:20-bookworm
      options: --privileged --init --cgroupns host --volume /tmp --shm-size 1g
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Let root use git in the runner's checkout
        run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      # Debian's Go is too old for WASI.
      - uses: actions/setup-go@v6
        with:
          go-version: stable
          cache: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: .ci/run
