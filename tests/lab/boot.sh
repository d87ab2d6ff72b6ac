#!/bin/bash
# Boots a throwaway server with systemd as process 1, and runs a program on it as root. It has its own mounts, processes,
# accounts and cgroup, and no network but loopback. Only sshd runs at first: services/ has what a test can add.
#
# usage: boot.sh RELEASE FOLDER_OF_BINARIES PROGRAM [ARGUMENT...]
set -euo pipefail
umask 022
export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin

here=$(realpath "$(dirname "$0")")
release=$1 binaries=$2 program=$3
image=/var/cache/corvid-ssh-tests/$release
# shellcheck source=tests/lab/machine.sh
. "$here/machine.sh"

mount_root() {
  local root=$1
  mount -t overlay -o "lowerdir=$image,upperdir=$root.changes,workdir=$root.work" overlay "$root"
  mount -t tmpfs -o mode=755 tmpfs "$root/run"
  make_devices "$root/dev"

  # Of the kernel's settings, only those of its own network can be changed.
  mount -t proc proc "$root/proc"
  mount --bind "$root/proc/sys" "$root/proc/sys"
  mount --bind "$root/proc/sys/net" "$root/proc/sys/net"
  mount -o remount,bind,ro "$root/proc/sys"
  mount -t sysfs -o ro sysfs "$root/sys"
  mount -t cgroup2 cgroup2 "$root/sys/fs/cgroup"
}

# The distribution's own sshd settings and units, with the lab's host key.
configure() {
  make_logins
  echo lab >/etc/hostname
  echo 'HostKey /run/lab/host' >/etc/ssh/sshd_config.d/lab.conf
  rm /usr/sbin/policy-rc.d
  mkdir -p /var/log/journal /etc/systemd/journald.conf.d
  printf '[Journal]\nReadKMsg=no\nAudit=\n' >/etc/systemd/journald.conf.d/lab.conf

  if [ "$release" = bookworm ]; then
    systemctl --quiet enable ssh.service
  else
    systemctl --quiet enable ssh.socket
  fi
}

become_process_1() {
  mount -t tmpfs -o mode=755 tmpfs "$image.boot"
  mkdir "$image.boot"/root{,.changes,.work}
  mount_root "$image.boot/root"
  carry_in "$image.boot/root" "$binaries" "$program"
  mkdir "$image.boot/root/run/lab/kubernetes"
  [ ! -d "$image/../kubernetes" ] || mount -o bind,ro "$image/../kubernetes" "$image.boot/root/run/lab/kubernetes"

  cd "$image.boot/root"
  pivot_root . mnt
  umount --lazy /mnt
  # Only among its own units, which get their credentials this way.
  mount --make-rshared /
  hash -r
  configure

  # The clock, the modules and the security policy belong to the machine outside.
  exec setpriv --bounding-set -sys_time,-sys_module,-sys_rawio,-mac_admin,-audit_control,-wake_alarm \
    env -i container=lab /lib/systemd/systemd --unit=multi-user.target
}

power_off() {
  echo 1 >"$cgroup/cgroup.kill"
  until grep -q 'populated 0' "$cgroup/cgroup.events"; do sleep 0.02; done
  find "$cgroup" -depth -type d -exec rmdir {} +
}

if [ "$$" = 1 ]; then
  become_process_1
fi
if [ "$(id -u)" != 0 ]; then
  exec sudo bash "$0" "$@"
fi
if [ ! -e "$image.packages" ]; then
  echo "there is no $release server to boot: run make deps" >&2
  exit 1
fi

mkdir -p "$image.boot"
cgroup=$(mktemp -d "$(findmnt -nfo TARGET -t cgroup2)/corvid-lab.XXXXXX")
chmod 755 "$cgroup"
trap power_off EXIT
(
  echo "$BASHPID" >"$cgroup/cgroup.procs"
  exec setpriv --pdeathsig KILL unshare --mount --net --pid --uts --ipc --cgroup --fork --kill-child bash "$0" "$@"
) </dev/null &
outer=$!
disown

is_booted() {
  init=$(pgrep -x -P "$outer" systemd) || return
  nsenter --all --target "$init" systemctl --quiet is-active multi-user.target 2>/dev/null
}

# kill fails, and so ends this script, if the boot has.
until is_booted; do
  kill -0 "$outer"
  sleep 0.05
done
nsenter --all --target "$init" systemd-run --quiet --wait --pipe --collect --unit=lab \
  --setenv=CORVID_LAB=1 --setenv=HOME=/root --setenv=PATH /run/lab/program "${@:4}"
