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

mount -t tmpfs -o mode=755 tmpfs /run
mkdir -p /run/lab /run/sshd /run/systemd/journald.conf.d
for folder in /etc /usr /var; do
  mkdir -p "/run/lab/upper$folder" "/run/lab/work$folder"
  mount -t overlay -o "lowerdir=$folder,upperdir=/run/lab/upper$folder,workdir=/run/lab/work$folder" overlay "$folder"
done
for name in ssh broker admin gate; do
  install -m 755 "$binaries/corvid-$name" /usr/bin/
done
# The checkout may be in one of the folders that are about to be covered.
cp "$program" /run/lab/program
cp "$(dirname "$0")"/*.sh /run/lab/
mkdir /run/lab/project
mount -o bind,ro "$(dirname "$0")/../.." /run/lab/project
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
mount -t tmpfs -o mode=755 tmpfs /run/dev
for name in null zero full random urandom tty; do
  touch "/run/dev/$name"
  mount --bind "/dev/$name" "/run/dev/$name"
done
mkdir -m 1777 /run/dev/pts /run/dev/shm
mount -t devpts -o newinstance,ptmxmode=666 devpts /run/dev/pts
ln -s pts/ptmx /run/dev/ptmx
ln -s /proc/self/fd /run/dev/fd
ln -s fd/0 /run/dev/stdin
ln -s fd/1 /run/dev/stdout
ln -s fd/2 /run/dev/stderr
mount --move /run/dev /dev

ip link set lo up
# A new /sys shows this network's interfaces. journald needs the old one's cgroups.
mkdir /run/lab/cgroup
mount --rbind /sys/fs/cgroup /run/lab/cgroup
mount -t sysfs sysfs /sys
mount --move /run/lab/cgroup /sys/fs/cgroup
hostname lab
echo '127.0.0.1 localhost lab' >/etc/hosts
echo 0123456789abcdef0123456789abcdef >/etc/machine-id
# As systemd sets it at boot.
echo 512 >/proc/sys/net/unix/max_dgram_qlen

for account in owner agent deploy; do
  useradd --create-home --user-group --shell /bin/bash --password '*' "$account"
done

printf '[Journal]\nStorage=volatile\nReadKMsg=no\nAudit=\n' >/run/systemd/journald.conf.d/lab.conf
/lib/systemd/systemd-journald 2>/dev/null &
echo $! >/run/lab/journald.pid

for key in host plain stolen; do
  ssh-keygen -q -t ed25519 -N '' -C "$key" -f "/run/lab/$key"
done
mkdir -p /etc/corvid-ssh/roles
install -d -m 700 -o deploy -g deploy /home/deploy/.ssh
{
  cat /run/lab/plain.pub
  echo "restrict,command=\"/usr/bin/corvid-gate --role /etc/corvid-ssh/roles/web.toml\" $(cat /run/lab/stolen.pub)"
} >/home/deploy/.ssh/authorized_keys
cat >/etc/ssh/sshd_config <<CONFIG
ListenAddress 127.0.0.1
HostKey /run/lab/host
PidFile /run/sshd.pid
Subsystem sftp internal-sftp
CONFIG
# `ssh plain` is an ordinary, unguarded login. `ssh stolen` has a key that is forced to the gate.
cat >/etc/ssh/ssh_config <<CONFIG
Host plain stolen
  HostName 127.0.0.1
  User deploy
  BatchMode yes
  ControlMaster auto
  ControlPath /run/lab/%n.control
  ControlPersist yes
Host plain
  IdentityFile /run/lab/plain
Host stolen
  IdentityFile /run/lab/stolen
CONFIG
echo "* $(cat /run/lab/host.pub)" >/etc/ssh/ssh_known_hosts

until [ -S /run/systemd/journal/io.systemd.journal ]; do sleep 0.01; done
journalctl --sync
ln -s /run/systemd/journal/dev-log /dev/log
/usr/sbin/sshd
until [ -s /run/sshd.pid ]; do sleep 0.01; done

# Not `exec`: this shell stays as process 1, to reap orphans.
status=0
/run/lab/program "$@" || status=$?
exit "$status"
