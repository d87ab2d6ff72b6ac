#!/bin/sh
# Runs on a server, joined into one line, so each line must be a whole command.
#
# usage: receive.sh SIZE_OF_GATE SIZE_OF_ROLE ROLE USE_SUDO STAGE_SCRIPT INSTALL_OPTION...
# It says what the machine is. Standard input then has a line, the gate, the role, and later the install's verdict.
set -eu
gate_size=$1 role_size=$2 role=$3 use_sudo=$4 stage=$5 sudo='' relay=''
shift 5
fail() { echo "$1" >&2; exit 1; }
if [ "$use_sudo" = yes ] && [ "$(id -u)" -gt 0 ]; then sudo=sudo; fi
if [ -n "$sudo" ]; then command -v sudo >/dev/null || fail "there is no sudo here: log in as root, or use --without-root"; fi
# A start-up file may have printed something, and left its line open.
echo
echo "corvid-enrol is on: $(uname -m) $(getconf GNU_LIBC_VERSION 2>/dev/null)"
read -r _

# It is held twice, and a full disk is a common reason to want an agent.
has_room() { [ -w "$1" ] && [ "$(df -Pk "$1" | awk 'END { print $4 }')" -gt "$((gate_size / 400))" ]; }
place=''
for candidate in "$HOME" /dev/shm /var/tmp /tmp; do if has_room "$candidate" 2>/dev/null; then place=$candidate; fi; done
[ -n "$place" ] || fail "the server has no room for the gate in /tmp, /var/tmp, /dev/shm or $HOME: free some space there"
folder=$(mktemp -d "$place/corvid-enrol.XXXXXX")
trap 'rm -rf "$folder"; [ -z "$relay" ] || kill "$relay"' EXIT
trap 'exit 1' HUP INT PIPE TERM
head -c "$((gate_size + role_size))" >"$folder/all"
[ "$(wc -c <"$folder/all")" -eq "$((gate_size + role_size))" ] || fail "the gate did not arrive whole"
head -c "$gate_size" "$folder/all" >"$folder/corvid-gate"
tail -c "+$((gate_size + 1))" "$folder/all" >"$folder/$role.toml"
if [ -z "$sudo" ] || sudo -n true </dev/null 2>/dev/null; then $sudo sh -c "$stage" corvid-enrol "$folder" "$role" "${SSH_CONNECTION:-}" "$@"; exit; fi

# A second login runs sudo at a terminal. These two pipes join that install to this login's input and output.
mkfifo "$folder/in" "$folder/out"
cat 0<>"$folder/out" & relay=$!
echo "corvid-enrol needs a terminal: $folder"
cat 1<>"$folder/in"
