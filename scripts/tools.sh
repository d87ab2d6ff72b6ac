#!/bin/bash
# Installs the Python and Node packages that the tests, the benchmark and the linters use, under tests/tools.
set -euo pipefail
cd "$(dirname "$0")/../tests/tools"
umask 022

command -v npm >/dev/null || { echo 'the tests need Node.js 20 or later, with npm' >&2; exit 1; }
if ! cmp -s requirements.txt python/.installed; then
  rm -rf python
  /usr/bin/python3 -m pip install --quiet --disable-pip-version-check --root-user-action=ignore --target python -r requirements.txt
  cp requirements.txt python/.installed
fi
if ! cmp -s package-lock.json node_modules/.installed; then
  npm ci --silent --no-audit --no-fund --ignore-scripts
  cp package-lock.json node_modules/.installed
fi
