#!/usr/bin/env bash
# Install what pip cannot, through the system's package manager, and only where it is missing.
# Links a Java that Spark 3.5 supports at .tools/java. The arguments `servers` and `go` add what the connector
# tests and the cluster tests need.
set -euo pipefail

as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }

# install APT_PACKAGES DNF_PACKAGES BREW_PACKAGES
# shellcheck disable=SC2086
install() {
  if command -v apt-get >/dev/null; then
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq $1
  elif command -v dnf >/dev/null; then
    as_root dnf install -y $2
  elif command -v brew >/dev/null; then
    brew install $3
  else
    echo "Please install: $1" >&2
    exit 1
  fi
}

find_java() {
  local on_path home
  on_path=$(java -XshowSettings:properties -version 2>&1 | sed -n 's/^ *java.home = //p' || true)
  for home in "${JAVA_HOME:-}" "$on_path" /usr/lib/jvm/* /opt/homebrew/opt/openjdk@17 /usr/local/opt/openjdk@17; do
    if [[ $("$home/bin/java" -version 2>&1) =~ version\ \"(11|17)[.\"] ]]; then
      (cd "$home" && pwd -P)
      return
    fi
  done
  return 1
}

# Annoy is compiled on installation, which takes a C++ compiler and Python's headers.
command -v c++ >/dev/null || install g++ gcc-c++ gcc
python3 -c 'import ensurepip, os, sysconfig; os.stat(sysconfig.get_path("include") + "/Python.h")' 2>/dev/null ||
  install "python3 python3-venv python3-dev" "python3 python3-devel" python
find_java >/dev/null || install openjdk-17-jre-headless java-17-openjdk-headless openjdk@17

if [ "${1:-}" = servers ]; then
  command -v initdb >/dev/null || compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null ||
    install postgresql postgresql-server postgresql
  command -v openssl >/dev/null || install openssl openssl openssl
  command -v chromedriver >/dev/null || install "chromium chromium-driver" "chromium chromedriver" "chromium chromedriver"
elif [ "${1:-}" = go ]; then
  command -v go >/dev/null || install golang-go golang go
fi

java_home=$(find_java)
mkdir -p .tools
ln -sfn "$java_home" .tools/java
