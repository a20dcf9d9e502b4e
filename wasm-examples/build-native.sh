#!/bin/sh
# Builds the Go, Rust and C examples. README.md beside this file lists what each needs.
set -eu
cd "$(dirname "$0")"

(cd go && GOOS=wasip1 GOARCH=wasm go build -buildvcs=false -o wordcount.wasm .)
(cd go && GOOS=wasip1 GOARCH=wasm go build -buildvcs=false -o summary.wasm ./summary)

# The first compiler that has a WASI standard library. Before Rust 1.78 the target was wasm32-wasi.
build_rust() {
  for rustc in rustc /usr/bin/rustc; do
    for target in wasm32-wasip1 wasm32-wasi; do
      if [ -d "$("$rustc" --print target-libdir --target "$target" 2>/dev/null)" ]; then
        "$rustc" --edition 2021 --target "$target" -O -C strip=symbols -o rust/threshold.wasm rust/main.rs
        "$rustc" --edition 2021 --target "$target" -O -C strip=symbols -o rust/summary.wasm rust/summary.rs
        # `npm run build:components` makes a component of this module.
        "$rustc" --edition 2021 --target "$target" -O -C strip=symbols -C lto --crate-type cdylib \
          -o components/rust-service/core.wasm components/rust-service/main.rs
        return
      fi
    done
  done
  echo "Rust has no WASI target. Add it with: rustup target add wasm32-wasip1" >&2
  exit 1
}
build_rust

"${WASI_CC:-clang}" --target=wasm32-wasi -O2 -o c/checksum.wasm c/main.c
