#!/usr/bin/env bash
# Installs Debian's Chromium for the browser tests, unless there is one on PATH.
set -euo pipefail
if command -v chromium >/dev/null || command -v chromium-browser >/dev/null; then
    exit 0
fi
if ! command -v apt-get >/dev/null || { [ "$(id -u)" != 0 ] && [ -z "${CI:-}" ]; }; then
    echo "set-up: install Chromium to run the browser tests too" >&2
    exit 0
fi
echo "set-up: installing Debian's chromium for the browser tests" >&2
as_root=()
[ "$(id -u)" = 0 ] || as_root=(sudo)
"${as_root[@]}" apt-get update -qq
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends chromium fonts-dejavu-core >/dev/null
