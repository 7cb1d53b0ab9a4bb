#!/bin/sh
# Installs a release of terrace, after checking it against the release's SHA256SUMS.
# Nothing runs before the last line, so a download of this script that is cut short does nothing.
set -eu

usage='usage: install.sh [--to DIR] [--sha256 SUM] [--terramate] RELEASE

  RELEASE       The URL or directory that holds the archives and SHA256SUMS
  --to DIR      Where to put terrace [default: ~/.local/bin]
  --sha256 SUM  What the checksum of the archive must be, whatever the release says
  --terramate   Also install it as terramate and terramate-ls, replacing any in DIR'

fail() {
  printf 'error: %s\n' "$1" >&2
  exit 1
}

has() {
  command -v "$1" > /dev/null
}

read_arguments() {
  release='' dir='' pinned='' names=terrace
  while [ $# -gt 0 ]; do
    case $1 in
      --to | --sha256)
        [ -n "${2:-}" ] || fail "$1 needs a value"
        if [ "$1" = --to ]; then dir=$2; else pinned=$(printf %s "$2" | tr A-F a-f); fi
        shift
        ;;
      --terramate) names='terrace terramate terramate-ls' ;;
      -h | --help) printf '%s\n' "$usage" && exit ;;
      -*) fail "$1 is not an option; see --help" ;;
      *)
        [ -z "$release" ] || fail "$1 is a second release; to choose the directory, use --to"
        release=${1%/}
        ;;
    esac
    shift
  done
  [ -n "$release" ] || fail "which release?

$usage"
  dir=${dir:-$HOME/.local/bin}
}

choose_target() {
  system=$(uname -s) processor=$(uname -m) ending=''
  case $system/$processor in
    Linux/x86_64) target=x86_64-unknown-linux-musl ;;
    Linux/aarch64) target=aarch64-unknown-linux-musl ;;
    Darwin/x86_64) target=x86_64-apple-darwin ;;
    Darwin/arm64) target=aarch64-apple-darwin ;;
    MINGW*/x86_64 | MSYS*/x86_64 | CYGWIN*/x86_64) target=x86_64-pc-windows-msvc ending=.exe ;;
    *) fail "there is no release for $system on $processor; build terrace with cargo" ;;
  esac
}

fetch() {
  if [ -d "$release" ]; then
    cp "$release/$1" "$scratch/$1"
  elif has curl; then
    curl -fsSL --retry 3 --connect-timeout 30 --speed-time 60 -o "$scratch/$1" "$release/$1"
  elif has wget; then
    # Debian's BusyBox crashes on -T, so the timeout stays at its default of 15 minutes.
    wget -q -t 3 -O "$scratch/$1" "$release/$1"
  else
    fail "downloading needs curl or wget"
  fi
}

checksum() {
  if has sha256sum; then sha256sum; else shasum -a 256; fi | cut -d ' ' -f 1
}

download() {
  case $release in
    http://* | https://*) ;;
    *) [ -d "$release" ] || fail "$release is neither a URL nor a directory" ;;
  esac
  has sha256sum || has shasum || fail "checking the download needs sha256sum or shasum"
  fetch SHA256SUMS || fail "cannot get $release/SHA256SUMS; is there such a release?"
  line=$(tr -d '\r' < "$scratch/SHA256SUMS" | grep -E "^[0-9a-f]{64} [ *]terrace-[-+.0-9A-Za-z]+-$target\.tar\.gz\$") ||
    fail "$release/SHA256SUMS lists no archive for $target"
  [ "$(echo "$line" | wc -l)" -eq 1 ] || fail "$release/SHA256SUMS lists several archives for $target"
  archive=terrace-${line#*terrace-}
  fetch "$archive" || fail "cannot get the whole of $release/$archive"
  found=$(checksum < "$scratch/$archive")
  for expected in "${line%% *}" "${pinned:-$found}"; do
    [ "$found" = "$expected" ] || fail "$archive has the checksum $found, not $expected; nothing was installed"
  done
}

unpack() {
  (cd "$scratch" && tar -xzf "./$archive") || fail "cannot unpack $archive"
  version=$("$scratch/terrace$ending" version) || fail "the terrace of $archive does not run here"
  for name in $names; do
    [ ! -d "$dir/$name$ending" ] || fail "$dir/$name$ending is a directory"
  done
  for name in $names; do
    mv -f "$scratch/$name$ending" "$dir/"
  done
}

main() {
  read_arguments "$@"
  choose_target
  # Beside the destination, so that the program is replaced in one step, even while it runs.
  scratch=$(mkdir -p "$dir" && mktemp -d "$dir/.terrace-install.XXXXXX") || fail "cannot write to $dir"
  trap 'rm -rf "$scratch"' EXIT
  trap 'exit 1' HUP INT TERM
  download
  unpack
  printf 'Installed terrace %s in %s\n' "$version" "$dir"
}

{ main "$@"; }
