#!/bin/bash
# Links corvid-ssh statically, which halves its start-up: it is run once for every call. The other programs look up
# accounts and host names, so they stay with the system's C library. Cargo has no setting for one binary's flags.
if [ "${CARGO_BIN_NAME:-}" = corvid-ssh ] && [ "$(cc -print-file-name=libc.a)" != libc.a ]; then
  exec "$@" -C target-feature=+crt-static -C relocation-model=static
fi
exec "$@"
