#!/bin/sh
# Run by the client's .deb and RPM after an install or an upgrade.
set -e
systemd-sysusers corvid-ssh.conf
systemd-tmpfiles --create corvid-ssh.conf
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload
  systemctl try-restart corvid-broker.service
fi
