#!/bin/sh
# Run by the client's .deb and RPM. The vault, the configuration, the audit log and their account stay, even on a purge.
set -e
# dpkg says "remove", and rpm says how many copies will be left.
case ${1:-} in
  remove | 0) ;;
  *) exit 0 ;;
esac
if [ -d /run/systemd/system ]; then
  systemctl disable --quiet --now corvid-broker.socket corvid-broker-operator.socket corvid-broker.service
fi
if [ -L /etc/apparmor.d/corvid-admin ]; then
  apparmor_parser --remove /etc/apparmor.d/corvid-admin 2>/dev/null || true
  rm /etc/apparmor.d/corvid-admin
fi
