#!/bin/bash
# The emulated machine's `cc` and `c++`. A compiler takes 30 times as long there, so this asks the host's.
request=$OUTPUT/compiles/$$
printf '%s\0' "$PWD" "${0##*/}" "$@" >"$request.new"
mv "$request.new" "$request.request"
exec {idle}<> <(:)
until [ -e "$request.status" ]; do read -rt 0.1 -u "$idle"; done
printf '%s' "$(<"$request.output")"
printf '%s' "$(<"$request.errors")" >&2
exit "$(<"$request.status")"
