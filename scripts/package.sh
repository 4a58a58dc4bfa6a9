#!/usr/bin/env bash
# package.sh FOLDER [--no-cuda]: build what a cluster needs. Run it on x86-64 Linux, through `make dist`.
set -euo pipefail
mkdir -p "$1"
out=$(realpath "$1")
cd "$(dirname "$0")/.."
uv=.tools/uv/bin/uv
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

rm -rf "$out"/nextcart-*.whl "$out/jobs" build
$uv build --quiet --wheel --out-dir "$out"
cp -r jobs conf/dataproc/install.sh "$out"

# The cluster brings its own PySpark.
pinned() { $uv pip compile --quiet --python-version 3.11 --no-header --no-annotate -c requirements.lock "$@"; }
into() { $uv pip install --quiet --python .venv/bin/python --no-deps --link-mode copy --target "$@"; }
pack() { tar -C "$scratch/$1" -c . | gzip -1 >"$out/$1.tar.gz"; }

pinned pyproject.toml --no-emit-package pyspark --no-emit-package py4j --no-emit-package annoy >"$scratch/libraries"
into "$scratch/environment" --compile-bytecode -r "$scratch/libraries" "$out"/nextcart-*.whl
# By default Annoy is compiled for this very processor, and a cached build would be too.
ANNOY_COMPILER_ARGS=-D_CRT_SECURE_NO_WARNINGS,-fpermissive,-O3,-ffast-math,-fno-associative-math,-std=c++14,-DANNOYLIB_MULTITHREADED_BUILD \
  into "$scratch/environment" --no-cache -c requirements.lock annoy
pack environment

if [ "${2:-}" != --no-cuda ]; then
  echo 'tensorflow[and-cuda]' | pinned - | grep '^nvidia' >"$scratch/libraries"
  into "$scratch/cuda" -r "$scratch/libraries"
  pack cuda
fi
ls -lh "$out"
