#!/bin/bash
# Installs with cargo from a git URL and from `cargo package` output, and runs the demo with each outside the checkout.
set -euo pipefail
checkout=$(realpath "$(dirname "$0")/..")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# The two builds share their dependencies.
export CARGO_TARGET_DIR=$checkout/target/install
cd "$checkout"
cargo package --quiet --locked --allow-dirty --no-verify
cd "$work"
tar -xzf "$CARGO_TARGET_DIR"/package/corvid-ssh-*.crate --touch
rm -r "$CARGO_TARGET_DIR/package"
cargo install --quiet --locked --debug --root from-git --git "file://$checkout" corvid-ssh
cargo install --quiet --locked --debug --root from-package --path corvid-ssh-*/
for way in from-git from-package; do
  [[ $(readelf -l "$way/bin/corvid-gate") != *INTERP* ]] || { echo "the gate $way is not static" >&2; exit 1; }
  bash "$checkout/tests/lab/enter.sh" "$work/$way/bin" "$checkout/scripts/demo.sh" /usr/bin </dev/null | grep 'load average'
done
