#!/bin/sh
# push.sh BUILDER NAME:TAG pushes an image, and prints its reference with the digest.
set -eu
name=${2%:*}
if [ "$1" = docker ]; then
    docker push --quiet "$2" >&2
    docker image inspect --format '{{range .RepoDigests}}{{println .}}{{end}}' "$2" | grep -F "$name@"
else
    digest=$(mktemp)
    trap 'rm "$digest"' EXIT
    "$1" push --quiet --digestfile "$digest" "$2" >&2
    echo "$name@$(cat "$digest")"
fi
