# shellcheck shell=sh
# Shared by the other scripts.

say() {
  printf '==> %s\n' "$*" >&2
}

fail() {
  printf 'error: %s\n' "$*" >&2
  exit 1
}

have() {
  command -v "$1" >/dev/null 2>&1
}

as_root() {
  if [ "$(id -u)" -eq 0 ]; then
    "$@"
  elif have sudo; then
    sudo "$@"
  else
    fail "this needs root, and there is no sudo: $*"
  fi
}

# install_package WHAT APT_NAME DNF_NAME BREW_NAME
install_package() {
  if have apt-get; then
    say "Installing $1 with apt"
    [ -n "${apt_is_fresh:-}" ] || as_root apt-get update -qq || say "Going on with the package lists as they are"
    apt_is_fresh=yes
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$2" >&2
  elif have dnf; then
    say "Installing $1 with dnf"
    as_root dnf install -y "$3" >&2
  elif have brew; then
    say "Installing $1 with brew"
    brew install "$4" >&2
  else
    fail "$1 is missing, and there is no apt, dnf or brew to install it with"
  fi
}

# need PROGRAM [APT_NAME [DNF_NAME [BREW_NAME]]]
need() {
  have "$1" || install_package "$1" "${2:-$1}" "${3:-${2:-$1}}" "${4:-$1}"
}

need_build_tools() {
  have cargo || PATH="$HOME/.cargo/bin:$PATH"
  have cargo || fail "Rust is missing; https://rustup.rs installs it"
  need cc build-essential gcc gcc
}

need_store() {
  if have valkey-server || have redis-server; then
    return
  fi
  # Some releases have only Valkey, and some have it beside a Redis that is too old.
  if have dnf && dnf info valkey >/dev/null 2>&1; then
    install_package Valkey valkey-server valkey valkey
  else
    install_package Redis redis-server redis redis
  fi
}
