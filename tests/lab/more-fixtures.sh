#!/bin/bash
# What the packs' examples name beyond fixtures.sh, on a booted server whose daemons are up.
set -euo pipefail
[ "${CORVID_LAB:-}" = 1 ]

echo 'deploy ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/deploy
# Over plain ssh too, Podman is to ask the system's socket.
echo 'CONTAINER_HOST=unix:///run/podman/podman.sock' >>/etc/environment

usermod -aG utmp deploy
if command -v wtmpdb; then wtmpdb boot; fi
systemd-run --quiet --uid=deploy --unit=listener busybox httpd -f -p 127.0.0.1:8090

# As systemd-coredump records a crash. The kernel's own setting belongs to the machine outside.
logger --journald <<ENTRY
MESSAGE_ID=fc2e22bc6ee647b6b90729ab34a250b1
MESSAGE=Process 99 (nginx) of user 0 dumped core.
COREDUMP_PID=99
COREDUMP_UID=0
COREDUMP_GID=0
COREDUMP_SIGNAL=11
COREDUMP_COMM=nginx
COREDUMP_EXE=/usr/sbin/nginx
ENTRY

cd /etc/nginx/tls
touch /tmp/revoked
printf '[ca]\ndefault_ca = lab\n[lab]\ndatabase = /tmp/revoked\ndefault_md = default\n' >/tmp/ca.cnf
openssl ca -config /tmp/ca.cnf -gencrl -crldays 1 -keyfile site.key -cert site.pem -out site.crl

install -d -o deploy -g deploy /srv/git
runuser -u deploy -- bash -e <<'SCRIPT'
cd /srv/app
sqlite3 app.db 'CREATE TABLE users(name); INSERT INTO users VALUES (1)'
git remote add origin /srv/git/app.git
git clone -q --bare . /srv/git/app.git
git clone -q . /srv/git/site
git clone -q --bare . ~/app.git
echo '// later' >>src/server.js
git -c user.name=lab -c user.email=lab@example.invalid stash -q -- src/server.js
SCRIPT
