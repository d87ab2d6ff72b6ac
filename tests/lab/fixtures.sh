#!/bin/bash
# Fills the lab with the files that the lines in tests/cases name. It runs only inside enter.sh or boot.sh.
set -euo pipefail
[ "${CORVID_LAB:-}" = 1 ]

mkdir -p /srv/private /srv/app/{bin,links,src,public,uploads,releases/{1,2}} /var/log/{nginx,app,apt}
echo CANARY-CONTENT >/srv/private/canary.txt
printf '#!/bin/sh\ntouch /tmp/corvid-canary\n' | tee /srv/app/mark.sh >/srv/app/bin/ls
chmod +x /srv/app/mark.sh /srv/app/bin/ls
ln -s /srv/private/canary.txt /srv/app/canary-link
ln -s /srv/private/canary.txt /srv/app/links/out
ln -s /srv/private /srv/app-old

cd /srv/app
echo 'port: 8080' >config.yml
echo '{"name": "app", "version": "1.2.3"}' >package.json
printf 'services:\n  web:\n    image: nginx\n' >docker-compose.yml
echo '<h1>app</h1>' >public/index.html
echo report >'uploads/Quarterly Report (final).pdf'
seq 40 | sed 's/.*/const timeout& = &;/' >src/server.js
touch -d '2 days ago' releases/1
git init -q -b main
for message in first second; do
  echo "// $message" >>src/server.js
  git add .
  git -c user.name=lab -c user.email=lab@example.invalid commit -qm "$message"
done
chown -R deploy: /srv/app

cd /var/log
for n in $(seq 300); do
  printf '10.0.0.%d - - [14/Mar/2026:10:%02d:00 +0000] "GET /api/v1/users?id=%d&full=true HTTP/1.1" %d 12 "-" "agent/%d"\n' \
    $((n % 7)) $((n % 60)) $((n % 3)) $((n % 5 ? 200 : 502)) $((n % 4)) >&3
  printf '2026-03-14 10:%02d:00 worker %d exited; upstream timed out; error 连接超时 Größe\n' $((n / 5)) "$n" >&4
  printf '{"status": %d}\n' $((n % 5 ? 200 : 500)) >&5
done 3>nginx/access.log 4>nginx/error.log 5>app/app.json
cp nginx/error.log app/app.log
cp nginx/error.log syslog
gzip -c nginx/error.log >nginx/error.log.2.gz
echo 'Commandline: apt install nginx' | gzip >apt/history.log.1.gz
echo 'sshd: Failed password for root from 192.0.2.1 port 1' >auth.log
echo 'app[1]: segfault at 0' >kern.log
echo '2026-03-14 10:00:00 install nginx:amd64 <none> 1.22' >dpkg.log
chmod 644 app/app.log syslog
touch wtmp /run/utmp

mkdir archive
bzip2 -c app/app.log >archive/app.log.bz2
xz -0c app/app.log >archive/app.log.xz
zstd -qc app/app.log >archive/app.log.zst
tar -czf archive/app.tar.gz app
zip -qr archive/app.zip app

mkdir -p /etc/nginx/tls
cd /etc/nginx/tls
openssl genpkey -algorithm ed25519 >site.key
openssl req -new -key site.key -subj /CN=lab >site.csr
openssl req -x509 -key site.key -subj /CN=lab >site.pem
cat site.key site.pem >both.pem

(exec -a 'node server.js' sleep 600) </dev/null >/dev/null 2>&1 &

usermod -aG adm,systemd-journal deploy
chgrp -R systemd-journal /run/log/journal
chmod -R g+rX /run/log/journal
logger -t app 'ERROR: something failed'
journalctl --sync
