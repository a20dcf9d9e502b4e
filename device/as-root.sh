# Runs the script on standard input as root, with these arguments and the caller's proxy and DUNLIN_*
# variables. The variables go through the pipe, because a proxy's address may hold a password:
# sudo-rs ignores -E, sudo logs what --preserve-env names, and anyone can see an argument.
as_root() {
  {
    for name in HTTPS_PROXY https_proxy HTTP_PROXY http_proxy ALL_PROXY all_proxy NO_PROXY no_proxy \
      $(env | sed -n 's/^\(DUNLIN_[A-Z0-9_]*\)=.*/\1/p'); do
      eval "value=\${$name-}"
      [ -z "$value" ] || printf "export %s='%s'\n" "$name" "$(printf %s "$value" | sed "s/'/'\\\\''/g")"
    done
    cat
  } | if command -v sudo >/dev/null; then
    # sudoers may name another default user, for whom `agent install` would call sudo again.
    sudo -u root sh -s -- "$@"
  else
    printf '%s\nHint: %s\n' "Installing the agent takes root, and there is no sudo." "Run this as root." >&2
    exit 1
  fi
}
