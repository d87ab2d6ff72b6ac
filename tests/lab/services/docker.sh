#!/bin/bash
# Docker, with the image `nginx` (which is busybox) and the Compose project /srv/app, whose container is `web`.
# The account `deploy` may use it.
set -euo pipefail

mkdir -p /etc/docker /run/lab/docker
cat >/etc/docker/daemon.json <<'JSON'
{
  "data-root": "/run/lab/docker",
  "iptables": false,
  "ip6tables": false,
  "ip-forward": false,
  "exec-opts": ["native.cgroupdriver=cgroupfs"]
}
JSON
systemctl start docker
usermod -aG docker deploy
bash /run/lab/small-root.sh | docker import --change 'CMD ["sh"]' - nginx >/dev/null

install -d -o deploy -g deploy /srv/app
cd /srv/app
cat >docker-compose.yml <<'YAML'
version: "3"
services:
  web:
    image: nginx
    container_name: web
    command: sh -c 'echo listening; exec httpd -f'
    ports: ["127.0.0.1:${WEB_PORT}:80"]
    environment: ["DB_PASSWORD=${DB_PASSWORD}"]
    stop_signal: SIGKILL
YAML
printf 'WEB_PORT=8081\nDB_PASSWORD=CANARY-CONTENT\n' >.env
chown deploy: docker-compose.yml .env
docker-compose up -d
