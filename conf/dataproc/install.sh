#!/usr/bin/env bash
# install.sh FOLDER ARCHIVE...: make an environment from the packed libraries and this machine's Python 3.11.
set -euo pipefail

python3.11 -m venv --without-pip "$1"
for archive in "${@:2}"; do
  tar -xzf "$archive" --no-same-owner -C "$1/lib/python3.11/site-packages"
done
chmod -R a+rX "$1"
