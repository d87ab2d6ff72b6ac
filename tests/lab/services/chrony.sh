#!/bin/bash
# chrony as its own reference. It cannot set the clock.
set -euo pipefail

echo 'local stratum 10' >/etc/chrony/chrony.conf
mkdir -p /etc/systemd/system/chrony.service.d
printf '[Unit]\nConditionCapability=\nConditionVirtualization=\n' >/etc/systemd/system/chrony.service.d/lab.conf
echo 'DAEMON_OPTS="-x"' >/etc/default/chrony
systemctl daemon-reload
systemctl start chrony
