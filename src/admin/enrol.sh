#!/bin/sh
# Runs on a server, joined into one line, so each line must be a whole command.
#
# usage: enrol.sh FOLDER SIZE_OF_GATE ROLE USE_SUDO INSTALL_OPTION...
# With no folder, the gate and then the role are on standard input. With one, sudo may ask for its password.
set -eu
folder=$1 size=$2 role=$3 use_sudo=$4 is_first=no sudo=
shift 4
fail() { echo "$1" >&2; exit 1; }
if [ -z "$folder" ]; then is_first=yes; folder=$(mktemp -d "$HOME/.corvid-enrol.XXXXXX"); fi
trap 'rm -rf "$folder"' EXIT
if [ $is_first = yes ]; then cat >"$folder/all"; fi
head -c "$size" "$folder/all" >"$folder/corvid-gate"
tail -c "+$((size + 1))" "$folder/all" >"$folder/$role.toml"
chmod 700 "$folder/corvid-gate"
"$folder/corvid-gate" --version >/dev/null || fail "this gate does not run here ($(uname -sm)): name one that does with --gate"
if [ "$use_sudo" = yes ] && [ "$(id -u)" -gt 0 ]; then sudo=sudo; fi
if [ -n "$sudo" ]; then command -v sudo >/dev/null || fail "there is no sudo here: log in as root, or use --without-root"; fi
if [ -n "$sudo" ] && [ $is_first = yes ]; then sudo -n true 2>/dev/null || { trap - EXIT; echo "corvid-enrol needs a terminal: $folder"; exit; }; fi
if [ -n "$sudo" ] && [ $is_first = no ]; then [ -t 0 ] || fail "sudo wants a password or refuses: run this at a terminal, or use --without-root"; fi
$sudo "$folder/corvid-gate" install --role "$folder/$role.toml" "$@"
