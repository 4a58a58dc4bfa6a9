#!/usr/bin/env bash
# Runs on each node as the cluster starts. It only unpacks, as installing packages could outlast the time limit.
set -euo pipefail
cd "$(mktemp -d)"

archives=(environment.tar.gz)
if [ "$(/usr/share/google/get_metadata_value attributes/dataproc-role)" = Master ]; then
  archives+=(cuda.tar.gz)
fi
for file in install.sh "${archives[@]}"; do
  gcloud storage cp "${RELEASE}/$file" .
done
# A login shell has the image's own Python first on its path.
bash -l install.sh /opt/nextcart "${archives[@]}"
