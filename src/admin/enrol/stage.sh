#!/bin/sh
# Runs the gate's installer from the place where the gate is to live, since /tmp and /home may be mounted noexec.
# It is joined into one line like receive.sh.
#
# usage: stage.sh FOLDER ROLE SSH_CONNECTION INSTALL_OPTION...
set -eu
folder=$1 role=$2 place=$HOME other_way="install as root, without --without-root"
export SSH_CONNECTION="$3"
shift 3
fail() { echo "$1, so nothing was changed: $other_way" >&2; exit 1; }
if [ "$(id -u)" = 0 ]; then place=/usr/bin other_way="use --without-root"; fi
gate=$(mktemp "$place/.corvid-enrol.XXXXXX") || fail "$place cannot be written"
trap 'rm -f "$gate"' EXIT
trap 'exit 1' HUP INT PIPE TERM
cat "$folder/corvid-gate" >"$gate"
chmod 700 "$gate"
[ -x "$gate" ] || fail "$place is mounted noexec"
"$gate" install --role "$folder/$role.toml" "$@"
