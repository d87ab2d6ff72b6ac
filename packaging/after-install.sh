#!/bin/sh
# Run by the client's .deb and RPM after an install or an upgrade.
set -e
systemd-sysusers corvid-ssh.conf
systemd-tmpfiles --create corvid-ssh.conf
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload
  systemctl try-restart corvid-broker.service
fi
# Only where AppArmor limits user namespaces, as on Ubuntu 24.04. An older parser would reject the profile.
if [ -e /proc/sys/kernel/apparmor_restrict_unprivileged_userns ] && [ -e /etc/apparmor.d/abi/4.0 ]; then
  ln -sf /usr/share/corvid-ssh/apparmor /etc/apparmor.d/corvid-admin
  apparmor_parser --replace /etc/apparmor.d/corvid-admin || echo 'corvid-admin launch may not work until a reboot' >&2
fi
