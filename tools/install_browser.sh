#!/bin/sh
# The report's tests open it in Chromium.
set -eu
if command -v chromium >/dev/null; then
  exit
fi
echo "Installing Chromium, for the report's tests."
if command -v apt-get >/dev/null; then
  as_root=$([ "$(id -u)" = 0 ] || echo sudo)
  $as_root apt-get update -qq
  $as_root apt-get install -y -qq --no-install-recommends chromium >/dev/null
elif command -v brew >/dev/null; then
  brew install --cask chromium
else
  echo "There is neither apt-get nor brew. Put chromium on the path, and run this again." >&2
  exit 1
fi
