#!/usr/bin/env bash
# Usage: install.sh CACHE_DIRECTORY. Installs the dependencies of these tests. Requires root on Debian, and micromamba.
set -euo pipefail
mkdir -p "$1"
if [ "$(id -u)" != 0 ] || ! command -v micromamba >/dev/null; then
    echo "The cluster tests require micromamba, and root to build and run containers without a daemon." >&2
    exit 1
fi
if ! command -v buildah >/dev/null || ! command -v debootstrap >/dev/null; then
    apt-get update --quiet
    DEBIAN_FRONTEND=noninteractive apt-get install --quiet --yes --no-install-recommends buildah runc debootstrap
fi
if [ ! -e "$1/servers/installed" ]; then
    micromamba create --yes --quiet --prefix "$1/servers" --channel conda-forge \
        minio-server postgresql etcd kubernetes-server=1.34 kubernetes-client=1.34 docker-compose
    # Only extract promtool, because installing the package would start a server.
    apt-get update --quiet
    (cd "$1" && apt-get download --quiet prometheus && dpkg --extract prometheus_*.deb prometheus)
    ln --symbolic --force "$1/prometheus/usr/bin/promtool" "$1/servers/bin/"
    touch "$1/servers/installed"
fi
# Store the test images separately from those of the host.
printf '[storage]\ndriver = "%s"\ngraphroot = "%s"\nrunroot = "%s"\n' "${STORAGE_DRIVER:-overlay}" "$1/store" "$1/run" \
    >"$1/storage.conf"
export CONTAINERS_STORAGE_CONF=$1/storage.conf
# Build the base image from Debian and conda-forge packages, so that no container registry is required.
python_version=$(cat "$(dirname "$0")/../../.python-version")
base=localhost/oncolatent-base:$python_version
if ! buildah inspect --type image "$base" >/dev/null 2>&1; then
    root=$(mktemp --directory "$1/root.XXXXXX")
    chmod 755 "$root"
    debootstrap --variant=minbase --include=ca-certificates bookworm "$root" >/dev/null
    micromamba create --yes --quiet --prefix "$root/opt/python" --relocate-prefix /opt/python --always-copy \
        --channel conda-forge "python=$python_version"
    ln --symbolic "/opt/python/bin/python$python_version" "$root/usr/local/bin/"
    container=$(buildah from scratch)
    buildah add --quiet "$container" "$root" /
    buildah commit --quiet --rm "$container" "$base"
    rm -rf --one-file-system "$root"
fi
