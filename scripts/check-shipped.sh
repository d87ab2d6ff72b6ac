#!/bin/bash
# Proves that the gate which `make` installs and packages has no SSH, async, MCP or HTTP crate, and
# runs the demo with it. The other three programs are the debug ones, so run `make test` first.
set -euo pipefail
cd "$(dirname "$0")/.."
checkout=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

crates=(russh tokio rmcp hyper http axum)
gate_alone=(--locked --no-default-features)

fail() {
  echo "$1" >&2
  exit 1
}

# usage: has_code_of CRATE PROGRAM...
has_code_of() {
  local crate=$1
  shift
  nm --demangle "$@" >"$work/symbols" || fail "cannot list the symbols of $*"
  grep -qE "\\b$crate(_\\w+)?::" "$work/symbols"
}

# That build compiles none of the crates.
cargo tree "${gate_alone[@]}" --edges normal --prefix none >"$work/tree"
for crate in "${crates[@]}"; do
  ! grep -E "^${crate}[ -]" "$work/tree" || fail "the gate must not depend on $crate"
done

# `make` ships that build. Symbols alone could not show this, since the linker drops unused code.
make --silent gate SHIPPED="$work/shipped"
gate=$work/shipped/corvid-gate
cargo build --quiet --release "${gate_alone[@]}" --bin corvid-gate
cmp target/release/corvid-gate "$gate" || fail 'make ships another build of the gate'

# It has code of none of them, by a search that finds each in the programs that do use it.
others=(target/debug/corvid-{ssh,broker,admin})
has_code_of corvid "$gate" || fail 'the gate has no symbols to search'
for crate in "${crates[@]}"; do
  has_code_of "$crate" "${others[@]}" || fail "the search cannot find $crate even where it is"
  ! has_code_of "$crate" "$gate" || fail "the gate has code of $crate"
done

# Every way of installing carries those very bytes.
cp "${others[@]}" "$work/shipped"
make --silent install SHIPPED="$work/shipped" DESTDIR="$work/installed" PREFIX=/usr
PACKAGE_COMPRESSION=1 packaging/build.sh "$work/shipped" "$work/packages" >/dev/null
cd "$work"
mkdir deb rpm tar
for name in corvid-ssh corvid-gate; do
  dpkg-deb --extract packages/"$name"_*.deb deb
  rpm2archive - <packages/"$name"-*.rpm | tar -xzf - -C rpm
done
tar -xzf packages/*.tar.gz -C tar
for folder in installed/usr/bin {deb,rpm}/usr/{bin,lib/corvid-ssh} tar; do
  cmp "$gate" "$folder/corvid-gate"
done

bash "$checkout/tests/lab/enter.sh" "$work/installed/usr/bin" "$checkout/scripts/demo.sh" /usr/bin \
  </dev/null | grep 'load average'
