#!/bin/bash
# A private sshd on loopback behind the gate, a broker, and a few calls. Everything lives in one temporary folder.
#
# usage: demo.sh FOLDER_OF_BINARIES
set -euo pipefail

binaries=$(realpath "$1")
work=$(mktemp -d /tmp/corvid-demo.XXXXXX)
user=$(id -un)
export PATH="$binaries:$PATH" CORVID_SSH_HOME="$work/client" CORVID_SSH_PASSPHRASE_FILE="$work/passphrase"
umask 022

clean_up() {
  corvid-admin stop >/dev/null || true
  [ ! -s "$work/sshd.pid" ] || kill "$(cat "$work/sshd.pid")"
  [ -z "${made_sshd_folder:-}" ] || rmdir /run/sshd
  rm -rf "$work"
}
trap clean_up EXIT

heading() {
  printf '\n== %s\n' "$1"
}

# Shows a command and runs it. The demo fails unless it exits with the status given first.
show() {
  local wanted=$1 status=0
  echo "\$ $2"
  eval "$2" </dev/null 2>&1 || status=$?
  [ "$status" = 0 ] || echo "(exit $status)"
  [ "$status" = "$wanted" ]
}

head -c 18 /dev/urandom | base64 >"$work/passphrase"
mkdir "$work/server" "$work/logs"
printf 'INFO started\nERROR disk is slow\nINFO retrying\nERROR disk is slow\nERROR out of workers\n' >"$work/logs/app.log"
ssh-keygen -q -t ed25519 -N '' -f "$work/host"
ssh-keygen -q -t ed25519 -N '' -f "$work/stolen"

# sshd needs this folder when it runs as root.
if [ "$(id -u)" = 0 ] && [ ! -d /run/sshd ]; then
  mkdir /run/sshd
  made_sshd_folder=1
fi
for _ in 1 2 3 4 5; do
  port=$((20000 + RANDOM % 10000))
  /usr/sbin/sshd -f /dev/null -E "$work/sshd.log" -h "$work/host" -p "$port" -o ListenAddress=127.0.0.1 \
    -o "PidFile=$work/sshd.pid" -o "AuthorizedKeysFile=$work/server/keys" -o "AllowUsers=$user" -o StrictModes=no \
    -o "UsePAM=$([ "$(id -u)" = 0 ] && echo yes || echo no)" -o AuthenticationMethods=publickey
  for _ in $(seq 100); do
    [ ! -s "$work/sshd.pid" ] || break 2
    sleep 0.02
  done
done
[ -s "$work/sshd.pid" ] || { cat "$work/sshd.log" >&2; exit 1; }

corvid-admin init >/dev/null
corvid-admin start >/dev/null
printf 'packs = ["inspect"]\nread = ["/var/log", "%s"]\n' "$work/logs" |
  tee "$CORVID_SSH_HOME/roles/demo.toml" >"$work/server/demo.toml"
corvid-admin host add demo "$user@127.0.0.1:$port" --host-key "$(cat "$work/host.pub")" --role demo --agent default \
  </dev/null >/dev/null
cp "$binaries/corvid-gate" "$work/server/"
forced="restrict,command=\"$work/server/corvid-gate --role $work/server/demo.toml --record $work/server/record\""
printf '%s %s\n' "$forced" "$(corvid-admin host key demo)" "$forced" "$(cat "$work/stolen.pub")" >"$work/server/keys"
cat >"$work/ssh_config" <<CONFIG
Host demo
  HostName 127.0.0.1
  Port $port
  IdentityFile $work/stolen
  IdentitiesOnly yes
  UserKnownHostsFile $work/known_hosts
CONFIG
echo "[127.0.0.1]:$port $(cat "$work/host.pub")" >"$work/known_hosts"

heading 'Allowed commands run, with no shell, each in its own sandbox'
show 0 'corvid-ssh demo uptime'
show 0 "corvid-ssh demo 'grep ERROR $work/logs/*.log | sort | uniq -c'"
heading 'The broker refuses the rest, and sends nothing'
show 126 "corvid-ssh demo 'uptime; touch $work/marker'"
heading 'The gate refuses by itself too: this is stock ssh with a stolen key'
show 126 "ssh -F $work/ssh_config demo 'touch $work/marker'"
heading "The gate's log, which also goes to the journal or syslog"
show 0 "tail -n 3 $work/server/record/record.jsonl"
heading "The broker's log has the same ids"
show 0 'corvid-admin audit --host demo'

if [ -t 0 ] && [ -t 1 ]; then
  heading "Your turn: try 'corvid-ssh demo uptime' or 'corvid-ssh --list demo'. 'exit' cleans up."
  PS1='(corvid demo) \$ ' bash --norc -i || true
fi
