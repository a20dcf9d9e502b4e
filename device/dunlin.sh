#!/bin/sh
# The `dunlin` command of a bundle, on the bundle's own Node.
bundle=$(dirname "$(dirname "$(readlink -f "$0")")")
exec "$bundle/runtime/node" "$bundle/dist/bin/dunlin.js" "$@"
