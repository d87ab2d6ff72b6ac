#!/bin/sh
# The second login, where sudo may ask for its password. It is joined into one line like receive.sh.
#
# usage: at-terminal.sh FOLDER ROLE STAGE_SCRIPT INSTALL_OPTION...
set -eu
folder=$1 role=$2 stage=$3
shift 3
[ -t 0 ] || { echo "sudo wants a password or refuses: run this at a terminal, or use --without-root" >&2; exit 1; }
case " $* " in *" --await-proof "*) exec <"$folder/in" >"$folder/out" ;; esac
sudo sh -c "$stage" corvid-enrol "$folder" "$role" "${SSH_CONNECTION:-}" "$@"
