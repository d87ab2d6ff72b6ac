#!/bin/bash
# app.service, which runs as a dynamic user and logs one line.
set -euo pipefail

cat >/etc/systemd/system/app.service <<'UNIT'
[Unit]
Description=The app

[Service]
DynamicUser=yes
ExecReload=/bin/true
ExecStart=/bin/sh -c 'echo app started; exec sleep infinity'
UNIT
systemctl daemon-reload
systemctl start app
