#!/bin/bash
# Runs a program as root on a throwaway machine: its own mounts, network, processes and accounts, with a real
# journald and a real sshd on 127.0.0.1:22. Nothing outside it is changed.
#
# usage: enter.sh FOLDER_OF_BINARIES PROGRAM [ARGUMENT...]
set -euo pipefail

if [ "$$" != 1 ]; then
  as_root=()
  [ "$(id -u)" = 0 ] || as_root=(sudo "--preserve-env=CORVID_LAB_OPENSSH,CORVID_LOAD_CALLS")
  exec "${as_root[@]}" unshare --mount --net --pid --uts --ipc --fork --mount-proc --kill-child bash "$0" "$@"
fi

binaries=$1 program=$2
shift 2
outer_path=$PATH
export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin CORVID_LAB=1 HOME=/root
umask 022
# shellcheck source=tests/lab/machine.sh
. "$(dirname "$0")/machine.sh"

mount -t tmpfs -o mode=755 tmpfs /run
mkdir -p /run/lab /run/sshd /run/systemd/journald.conf.d
for folder in /etc /usr /var; do
  mkdir -p "/run/lab/upper$folder" "/run/lab/work$folder"
  mount -t overlay -o "lowerdir=$folder,upperdir=/run/lab/upper$folder,workdir=/run/lab/work$folder" overlay "$folder"
done
# The checkout may be in one of the folders that are about to be covered.
carry_in / "$binaries" "$program"
if node=$(PATH=$outer_path command -v node); then
  touch /run/lab/node
  mount --bind "$node" /run/lab/node
fi
cd /
for folder in /home /root /srv /var/log; do
  mount -t tmpfs -o mode=755 tmpfs "$folder"
done
mount -t tmpfs tmpfs /tmp
mount -t tmpfs tmpfs /var/tmp

# The prefix of another OpenSSH, outside the folders above and writable only by root, to stand in for the system's.
if [ -n "${CORVID_LAB_OPENSSH:-}" ]; then
  mkdir -p /var/empty
  mount --bind /etc/ssh "$CORVID_LAB_OPENSSH/etc"
  ln -sf "$CORVID_LAB_OPENSSH"/bin/{ssh,scp,sftp,ssh-keygen,ssh-agent,ssh-add} /usr/bin/
  ln -sf "$CORVID_LAB_OPENSSH/bin/sshd" /usr/sbin/
fi

mkdir /run/dev
make_devices /run/dev
mount --move /run/dev /dev

ip link set lo up
# A new /sys shows this network's interfaces. journald needs the old one's cgroups.
mkdir /run/lab/cgroup
mount --rbind /sys/fs/cgroup /run/lab/cgroup
mount -t sysfs sysfs /sys
mount --move /run/lab/cgroup /sys/fs/cgroup
# As systemd sets it at boot.
echo 512 >/proc/sys/net/unix/max_dgram_qlen

make_logins

printf '[Journal]\nStorage=volatile\nReadKMsg=no\nAudit=\n' >/run/systemd/journald.conf.d/lab.conf
/lib/systemd/systemd-journald 2>/dev/null &
echo $! >/run/lab/journald.pid

cat >/etc/ssh/sshd_config <<CONFIG
ListenAddress 127.0.0.1
HostKey /run/lab/host
PidFile /run/sshd.pid
Subsystem sftp internal-sftp
CONFIG

until [ -S /run/systemd/journal/io.systemd.journal ]; do sleep 0.01; done
journalctl --sync
ln -s /run/systemd/journal/dev-log /dev/log
/usr/sbin/sshd
until [ -s /run/sshd.pid ]; do sleep 0.01; done

# Not `exec`: this shell stays as process 1, to reap orphans.
status=0
/run/lab/program "$@" || status=$?
exit "$status"
