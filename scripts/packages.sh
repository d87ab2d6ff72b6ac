#!/bin/bash
# Installs whichever Debian or Ubuntu packages are missing for: build, demo, package, test, lint.
set -euo pipefail

declare -A groups=(
  [build]='build-essential'
  [demo]='openssh-server openssh-client'
  [package]='rpm binutils'
  [test]='sudo systemd rsyslog iproute2 procps psmisc strace tmux perl git openssl jq gawk mawk lsof sysstat net-tools
    tree file xz-utils bzip2 zstd sqlite3 curl nginx-light bsdextrautils bsdutils acl ripgrep xxd e2fsprogs bc
    python3 zip unzip pciutils usbutils kmod selinux-utils lsb-release dnf dropbear-bin rsync bubblewrap
    python3-pip chromium fonts-dejavu-core man-db faketime nftables debootstrap'
  [lint]='shellcheck'
)

missing=()
for group in "$@"; do
  for package in ${groups[$group]}; do
    [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
  done
done
[ ${#missing[@]} -gt 0 ] || exit 0

if ! command -v apt-get >/dev/null; then
  echo "This is not Debian or Ubuntu, so make sure that you have the like of: ${missing[*]}" >&2
  exit 0
fi
as_root=()
[ "$(id -u)" = 0 ] || as_root=(sudo)
echo "Installing: ${missing[*]}" >&2

# These are wanted as programs. Without this, installing sshd or nginx would also start it on every address.
policy=/usr/sbin/policy-rc.d
if [ ! -e "$policy" ]; then
  printf '#!/bin/sh\nexit 101\n' | "${as_root[@]}" install /dev/stdin "$policy"
  trap '"${as_root[@]}" rm -f "$policy"' EXIT
fi
"${as_root[@]}" apt-get update -qq
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
for package in "${missing[@]}"; do
  case $package in
    openssh-server) units=(ssh.socket ssh.service) ;;
    nginx-light) units=(nginx.service) ;;
    *) continue ;;
  esac
  "${as_root[@]}" systemctl disable --quiet "${units[@]}" 2>/dev/null || true
done
