#!/bin/bash
# Podman's system socket, with the image `nginx` (which is busybox) and the container `web`. `deploy` may use it.
set -euo pipefail

mkdir -p /etc/containers /etc/systemd/system/podman.socket.d
printf '[storage]\ndriver = "overlay"\ngraphroot = "/run/lab/podman"\nrunroot = "/run/containers"\n' >/etc/containers/storage.conf
printf '[containers]\ndefault_ulimits = []\npids_limit = 0\n' >/etc/containers/containers.conf
printf '[Socket]\nSocketGroup=deploy\n' >/etc/systemd/system/podman.socket.d/lab.conf
install -d -m 755 /run/podman
systemctl daemon-reload
systemctl start podman.socket

bash /run/lab/small-root.sh | podman import --quiet - nginx >/dev/null
podman run --detach --name web --network host --stop-signal KILL nginx sh -c 'echo listening; exec sleep 900' >/dev/null
