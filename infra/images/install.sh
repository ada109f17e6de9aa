#!/bin/sh
# Runs a command with the build's optional secrets, which leave no trace in the image:
# `ca`, the certificates of a proxy, and `env`, settings such as PIP_INDEX_URL and UV_DEFAULT_INDEX for a mirror.
set -ea
if [ -s /run/secrets/ca ]; then
    SSL_CERT_FILE=/run/secrets/ca PIP_CERT=/run/secrets/ca
fi
if [ -s /run/secrets/env ]; then
    . /run/secrets/env
fi
PATH=/tools/bin:$PATH PIP_NO_CACHE_DIR=1 UV_NO_CACHE=1 UV_COMPILE_BYTECODE=1 UV_PYTHON=/opt/venv/bin/python
UV_CONSTRAINT=/opt/pins/constraints.txt
exec "$@"
