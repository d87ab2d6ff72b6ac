#!/bin/bash
# What the light lab and the booted server have in common. enter.sh and boot.sh source it.

# Fills a folder with the harmless devices, and terminals of its own.
make_devices() {
  local dev=$1 name
  mount -t tmpfs -o mode=755 tmpfs "$dev"
  for name in null zero full random urandom tty; do
    touch "$dev/$name"
    mount --bind "/dev/$name" "$dev/$name"
  done
  mkdir -m 1777 "$dev/pts" "$dev/shm"
  mount -t devpts -o newinstance,ptmxmode=666,mode=620,gid=5 devpts "$dev/pts"
  ln -s pts/ptmx "$dev/ptmx"
  ln -s /proc/self/fd "$dev/fd"
  ln -s fd/0 "$dev/stdin"
  ln -s fd/1 "$dev/stdout"
  ln -s fd/2 "$dev/stderr"
}

# Puts our programs, the program to run and a view of the checkout under a root folder.
carry_in() {
  local root=$1 binaries=$2 program=$3 here name
  here=$(dirname "${BASH_SOURCE[0]}")
  for name in ssh broker admin gate; do
    install -m 755 "$binaries/corvid-$name" "$root/usr/bin/"
  done
  mkdir -p "$root/run/lab/project"
  cp "$program" "$root/run/lab/program"
  cp -r "$here"/*.sh "$here/services" "$root/run/lab/"
  mount -o bind,ro "$here/../.." "$root/run/lab/project"
}

# The machine's name, the accounts, and the keys that log in as `deploy`.
make_logins() {
  local account key
  hostname lab
  echo '127.0.0.1 localhost lab' >/etc/hosts
  echo 0123456789abcdef0123456789abcdef >/etc/machine-id

  for account in owner agent deploy; do
    useradd --create-home --user-group --shell /bin/bash --password '*' "$account"
  done
  for key in host plain stolen; do
    ssh-keygen -q -t ed25519 -N '' -C "$key" -f "/run/lab/$key"
  done

  mkdir -p /etc/corvid-ssh/roles
  install -d -m 700 -o deploy -g deploy /home/deploy/.ssh
  {
    cat /run/lab/plain.pub
    echo "restrict,command=\"/usr/bin/corvid-gate --role /etc/corvid-ssh/roles/web.toml\" $(cat /run/lab/stolen.pub)"
  } >/home/deploy/.ssh/authorized_keys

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
}
