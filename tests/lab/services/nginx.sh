#!/bin/bash
# The distribution's nginx, with a second site on port 8080.
set -euo pipefail

printf "%s\n" 'server { listen 127.0.0.1:8080; location / { return 200 "up\n"; } }' >/etc/nginx/sites-enabled/app
systemctl start nginx
