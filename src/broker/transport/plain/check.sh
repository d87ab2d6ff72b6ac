#!/bin/sh
# What SFTP cannot tell about a put's destination, $old, which is to get $mode if that is set.
# put.rs names the statuses.
: "${old:?}" "${mode=}"
[ -w "${old%/*}/" ] || exit 96
if [ -e "$old" ]; then
  [ "$(stat -c %h "$old")" = 1 ] || exit 97
  [ -z "$(getcap "$old" 2>/dev/null)" ] || exit 98
  if [ "$(stat -c %u "$old")" != "$(id -u)" ] && [ "$(id -u)" != 0 ]; then
    [ -w "$old" ] || exit 99
    [ -z "$mode" ] || [ "$(stat -c %a "$old")" = "$mode" ] || exit 95
  fi
fi
