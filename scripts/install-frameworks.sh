#!/usr/bin/env bash
# Installs the environments of the named gang examples under .ci/tools/frameworks, for their tests.
set -euo pipefail
cd "$(dirname "$0")/.."

for name in "$@"; do
  wanted="gang-examples/$name/environment.yaml"
  prefix="$PWD/.ci/tools/frameworks/$name"
  cmp -s "$wanted" "$prefix/environment.yaml" && continue
  command -v micromamba >/dev/null || {
    echo "The environment of $name comes from conda-forge. Install micromamba first." >&2
    exit 1
  }
  rm -rf "$prefix"
  PIP_ROOT_USER_ACTION=ignore micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge --file "$wanted"
  cp "$wanted" "$prefix/"
done
