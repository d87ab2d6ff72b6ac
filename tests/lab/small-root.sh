#!/bin/bash
# Prints a container's root folder as a tar archive: busybox alone, so that no registry is needed.
set -euo pipefail

root=$(mktemp -d)
trap 'rm -r "$root"' EXIT
chmod 755 "$root"
mkdir "$root"/{bin,etc,tmp}
cp /bin/busybox "$root/bin/"
chroot "$root" /bin/busybox --install -s /bin
echo 'root:x:0:0::/:/bin/sh' >"$root/etc/passwd"
tar -C "$root" -c .
