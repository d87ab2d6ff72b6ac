#!/bin/sh
# Gives $old the content of $draft, and $mode if that is set. SFTP knows nothing of ACLs and other extended attributes.
: "${old:?}" "${draft:?}" "${mode=}"

if cp --attributes-only --preserve=all --preserve=xattr --no-preserve=timestamps "$old" "$draft" 2>/dev/null &&
  [ "$(stat -c %u:%g:%a "$old")" = "$(stat -c %u:%g:%a "$draft")" ]; then
  [ -z "$mode" ] || chmod "$mode" "$draft" || exit
  command mv -f "$draft" "$old"
  exit
fi

# A new file could not be the same as the old, so the content is written into that.
[ -w "$old" ] || exit 99
[ -z "$mode" ] || [ "$(stat -c %a "$old")" = "$mode" ] || chmod "$mode" "$old" || exit
cut_at() { dd if=/dev/null of="$old" bs=1 seek="$1" 2>/dev/null; }
size=$(stat -c %s "$old") || exit

# What it grows by goes first, so that a full disk is met before any old byte is touched.
if ! tail -c "+$((size + 1))" "$draft" >>"$old"; then
  cut_at "$size"
  exit 1
fi
cat "$draft" 1<>"$old" && cut_at "$(stat -c %s "$draft")"
