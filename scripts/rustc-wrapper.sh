#!/bin/bash
# Links two programs statically: corvid-ssh, which is run once for every call and so starts in half the time, and
# corvid-gate, which is copied to servers of any distribution. Cargo has no setting for one binary's flags.
static=(-C target-feature=+crt-static)
case ${CARGO_BIN_NAME:-} in
  corvid-ssh) static+=(-C relocation-model=static) ;;
  corvid-gate) ;;
  *) exec "$@" ;;
esac
[ "$(cc -print-file-name=libc.a)" != libc.a ] || exec "$@"
exec "$@" "${static[@]}"
