#!/bin/bash
# Makes the root folders that boot.sh boots, or brings them up to date with packages.txt. They are kept between runs.
#
# usage: image.sh RELEASE...
set -euo pipefail
umask 022

here=$(realpath "$(dirname "$0")")
cache=/var/cache/corvid-ssh-tests
export PATH=$PATH:/usr/sbin:/sbin

if [ "$(id -u)" != 0 ]; then
  exec sudo "PATH=$PATH" bash "$0" "$@"
fi

packages_for() {
  local release=$1 name limits
  grep -v '^#' "$here/packages.txt" | while read -r name limits; do
    case " $limits " in
      *" !$release "*) ;;
      '  ' | *!* | *" $release "*) [ -z "$name" ] || echo "$name" ;;
    esac
  done
}

# The mounts and processes of an install end with it, and it cannot change the kernel's settings.
inside() {
  local root=$1
  shift
  # shellcheck disable=SC2016
  unshare --mount --pid --fork --kill-child sh -ec '
    mount -t proc -o ro proc "$0/proc"
    exec chroot "$0" env -i PATH=/usr/sbin:/usr/bin DEBIAN_FRONTEND=noninteractive "$@"' "$root" "$@"
}

bootstrap() {
  local release=$1 root=$2
  rm -rf --one-file-system "$root.new"
  unshare --mount --pid --fork --kill-child debootstrap --variant=minbase "$release" "$root.new"

  echo force-unsafe-io >"$root.new/etc/dpkg/dpkg.cfg.d/lab"
  printf 'path-exclude=/usr/share/%s/*\n' doc man locale >>"$root.new/etc/dpkg/dpkg.cfg.d/lab"
  printf '#!/bin/sh\nexit 101\n' | install /dev/stdin "$root.new/usr/sbin/policy-rc.d"
  mv "$root.new" "$root"
}

install_packages() {
  local root=$1
  shift
  cp --remove-destination /etc/resolv.conf /etc/hosts "$root/etc/"
  inside "$root" apt-get update -qq
  inside "$root" apt-get install -y -qq --no-install-recommends "$@"
  inside "$root" apt-get clean

  # A server boots with nothing but what a test starts.
  rm -rf "$root"/etc/systemd/system/*.target.wants "$root"/etc/systemd/system/*.target.requires
}

mkdir -p "$cache"
for release in "$@"; do
  root=$cache/$release
  mapfile -t packages < <(packages_for "$release")
  (
    flock 9
    [ "$(cat "$root.packages" 2>/dev/null)" != "${packages[*]}" ] || exit 0

    echo "Preparing a $release server in $root; the log is $root.log" >&2
    trap 'tail -n 30 "$root.log" >&2' ERR
    [ -d "$root" ] || bootstrap "$release" "$root" >"$root.log" 2>&1
    install_packages "$root" "${packages[@]}" >>"$root.log" 2>&1
    echo "${packages[*]}" >"$root.packages"
  ) 9>"$root.lock"
done

# Debian has no API server. Without this folder, the test of the pack `kubernetes` fails and says why.
if [ ! -x "$cache/kubernetes/bin/kubectl" ] && command -v micromamba >/dev/null; then
  flock "$cache/kubernetes.lock" micromamba create --quiet --yes --prefix "$cache/kubernetes" --channel conda-forge \
    kubernetes-server=1.34 kubernetes-client=1.34
  chmod -R go-w "$cache/kubernetes"
fi
