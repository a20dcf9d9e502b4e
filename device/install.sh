# Installs the agent's bundle, and passes its arguments to `dunlin agent install`.
# With `--unpack-to DIRECTORY` it only unpacks, and DUNLIN_PLATFORM may then name another platform.
# The orchestrator prepends ORCHESTRATOR, PIN and BUNDLES, and has root run the script unless it only
# unpacks. `main` is called last, so a partly downloaded script does nothing.

fail() {
  printf '%s\nHint: %s\n' "$1" "$2" >&2
  exit 1
}

own_platform() {
  # Raspberry Pi OS may have a 64-bit kernel under 32-bit programs.
  case "$(uname -s) $(uname -m) $(getconf LONG_BIT 2>/dev/null)" in
    "Linux x86_64 64") echo linux-x64 ;;
    "Linux aarch64 64") echo linux-arm64 ;;
    "Linux aarch64 32" | "Linux armv7l "* | "Linux armv8l "*) echo linux-armv7 ;;
    *) echo "$(uname -s)-$(uname -m)" ;;
  esac
}

# The pinned key replaces the certificate check that -k turns off.
download() {
  tries=0
  until curl -fsSk --pinnedpubkey "$PIN" --speed-limit 1 --speed-time 60 -C - -o "$work/$1" \
    "$ORCHESTRATOR/v1/bundles/$1"; do
    [ $? -ne 90 ] || fail "The server at $ORCHESTRATOR is not this fleet's orchestrator." \
      "Exempt it from any proxy's inspection of TLS."
    tries=$((tries + 1))
    [ "$tries" -lt 30 ] || fail "The download keeps failing." "Check the link, and run this again."
    sleep 2
  done
  [ "$(sha256sum <"$work/$1")" = "$1  -" ] ||
    fail "What was downloaded does not have the digest $1." \
      "Nothing was installed. Add the bundle to the orchestrator again."
}

main() {
  set -eu
  umask 022
  root=${DUNLIN_ROOT:-}
  target=$root/opt/dunlin
  platform=$(own_platform)
  if [ "${1:-}" = --unpack-to ]; then
    target=${2:?Name a directory after --unpack-to}
    [ -z "$(ls -A "$target" 2>/dev/null)" ] || fail "$target is not empty." "Name a new directory."
  fi

  wanted=${DUNLIN_PLATFORM:-$platform}
  read -r _ version program runtime <<END || true
$(echo "$BUNDLES" | grep "^$wanted ")
END
  [ -n "$version" ] || fail "The orchestrator has no bundle for $wanted." \
    "There are bundles for linux-x64, linux-arm64 and linux-armv7, once \`dunlin bundle add\` has made them."

  mkdir -p "$(dirname "$target")"
  work=$(mktemp -d "$(dirname "$target")/.dunlin-XXXXXX")
  trap 'rm -rf "$work"' EXIT
  trap 'exit 1' HUP INT TERM
  echo "Downloading Dunlin $version for $wanted."
  download "$program"
  download "$runtime"
  mkdir -p "$work/new/runtime"
  tar -xzmf "$work/$program" --no-same-owner -C "$work/new"
  gzip -dc <"$work/$runtime" >"$work/new/runtime/node"
  chmod 755 "$work/new/runtime/node"
  [ "$wanted" != "$platform" ] || "$work/new/bin/dunlin" --version >/dev/null </dev/null ||
    fail "The bundle does not run on this system, and nothing was installed." \
      "It needs glibc and libstdc++, on 32-bit ARM also libatomic1, and a disk that is not mounted noexec."

  sync
  [ ! -e "$target" ] || mv "$target" "$work/old"
  mv "$work/new" "$target"
  if [ "${1:-}" = --unpack-to ]; then
    echo "Unpacked it. The command is $target/bin/dunlin."
    return
  fi
  mkdir -p "$root/usr/local/bin"
  [ -e "$root/usr/local/bin/dunlin" ] || ln -sfn /opt/dunlin/bin/dunlin "$root/usr/local/bin/dunlin"
  "$target/bin/dunlin" agent install ${root:+--root "$root"} "$@" </dev/null
}

main "$@"
