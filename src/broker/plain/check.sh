#!/bin/sh
# What SFTP cannot tell about a put's destination, $old. put.rs names the statuses.
: "${old:?}"
[ -w "${old%/*}/" ] || exit 96
if [ -e "$old" ]; then
  [ "$(stat -c %h "$old")" = 1 ] || exit 97
  [ -z "$(getcap "$old" 2>/dev/null)" ] || exit 98
  [ -w "$old" ] || [ "$(stat -c %u "$old")" = "$(id -u)" ] || exit 99
fi
