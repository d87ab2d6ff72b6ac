#!/bin/bash
# Makes the two .deb packages, the two RPMs, and a tarball of the static gate.
#
# usage: build.sh FOLDER_OF_BINARIES OUTPUT_FOLDER [PACKAGE_REVISION]
set -euo pipefail
umask 022

binaries=$(realpath "$1")
mkdir -p "$2"
output=$(realpath "$2")
revision=${3:-1}
cd "$(dirname "$0")/.."
version=$("$binaries/corvid-gate" --version | cut -d' ' -f2)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

if readelf -l "$binaries/corvid-gate" | grep -q INTERP; then
  echo 'corvid-gate is not static: install the static C library (libc6-dev or glibc-static), and build again' >&2
  exit 1
fi

declare -A summary=(
  [corvid-ssh]="an AI agent's only SSH entry point"
  [corvid-gate]='forced command that judges, confines and logs SSH calls'
)
declare -A description=(
  [corvid-ssh]='The client, the key broker and the tool for operators. It carries a gate to enrol servers with.'
  [corvid-gate]='The server end of corvid-ssh. corvid-gate install sets an account up for it.'
)
client=$work/corvid-ssh gate=$work/corvid-gate

install -D -t "$client/usr/bin" "$binaries"/corvid-{ssh,broker,admin}
install -D -t "$client/usr/lib/corvid-ssh" "$binaries/corvid-gate"
install -D -m 644 -t "$client/usr/lib/systemd/system" systemd/system/*
install -D -m 644 -t "$client/usr/lib/systemd/user" systemd/user/*
install -D -m 644 systemd/sysusers.conf "$client/usr/lib/sysusers.d/corvid-ssh.conf"
install -D -m 644 systemd/tmpfiles.conf "$client/usr/lib/tmpfiles.d/corvid-ssh.conf"
install -D -m 644 -t "$client/usr/share/doc/corvid-ssh" README.md CHANGELOG.md
install -D -m 644 -t "$client/usr/share/doc/corvid-ssh/docs" docs/*
install -D -m 644 -t "$client/usr/share/corvid-ssh/roles" policy/roles/*
install -m 644 packaging/apparmor "$client/usr/share/corvid-ssh/"
cp -r --no-preserve=mode packaging/ansible "$client/usr/share/corvid-ssh/"
"$binaries/corvid-admin" manuals "$client/usr/share"
gzip -9n "$client"/usr/share/man/man1/*
install -D -t "$gate/usr/bin" "$binaries/corvid-gate"
install -D -m 644 -t "$gate/usr/share/doc/corvid-gate" packaging/rsyslog.conf docs/servers.md
(cd "$client" && find usr/share -type f -name '*corvid-gate*' -exec cp --parents -t "$gate" {} \; -delete)

tar -czf "$output/corvid-gate-$version-$(uname -m)-linux.tar.gz" --owner=0 --group=0 --transform 's|.*/||' -C "$gate" \
  usr/bin/corvid-gate usr/share/man/man1/corvid-gate.1.gz usr/share/doc/corvid-gate/{rsyslog.conf,servers.md}

for name in corvid-ssh corvid-gate; do
  {
    printf '%s\n' "Name: $name" "Version: $version" "Release: $revision" "Summary: ${summary[$name]}" 'License: Unspecified'
    if [ $name = corvid-ssh ]; then
      printf '%s\n' 'Requires: systemd >= 250, openssh-clients' 'Recommends: bubblewrap'
    else
      echo 'Recommends: openssh-server'
    fi
    printf '%s\n' %description "${description[$name]}" %install "cp -a $work/$name/. %{buildroot}" %files
    (cd "$work/$name" && find usr -type f -printf '/%p\n' -o -path '*/corvid-*' -printf '%%dir /%p\n')
    [ $name = corvid-gate ] || { echo %post; cat packaging/after-install.sh; echo %preun; cat packaging/before-removal.sh; }
  } >"$work/$name.spec"
  rpmbuild --quiet -bb "$work/$name.spec" --define "_topdir $work/rpm" --define "_rpmdir $output" \
    --define '_rpmfilename %{NAME}-%{VERSION}-%{RELEASE}.%{ARCH}.rpm' --define '__os_install_post %{nil}' \
    --define '_build_id_links none' --define "_binary_payload w${PACKAGE_COMPRESSION:-9}.gzdio"
done

glibc=$(objdump -T "$client"/usr/bin/corvid-{broker,admin} | grep -o 'GLIBC_[0-9.]*' | sort -V | tail -1 | cut -d_ -f2)
declare -A relations=(
  [corvid-ssh]="Depends: libc6 (>= $glibc), libgcc-s1, openssh-client, systemd"$'\nRecommends: bubblewrap'
  [corvid-gate]=$'Recommends: openssh-server\nSuggests: sudo'
)
install -D packaging/after-install.sh "$client/DEBIAN/postinst"
install -D packaging/before-removal.sh "$client/DEBIAN/prerm"
for name in corvid-ssh corvid-gate; do
  install -D -m 644 /dev/stdin "$work/$name/DEBIAN/control" <<CONTROL
Package: $name
Version: $version-$revision
Architecture: $(dpkg --print-architecture)
Maintainer: The corvid-ssh project
Section: admin
Priority: optional
Installed-Size: $(du -sk "$work/$name/usr" | cut -f1)
${relations[$name]}
Description: ${summary[$name]}
 ${description[$name]}
CONTROL
  dpkg-deb --root-owner-group -Zgzip "-z${PACKAGE_COMPRESSION:-9}" --build "$work/$name" "$output" >/dev/null
done
ls "$output"
