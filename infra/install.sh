#!/bin/sh
# Creates .venv with the interpreter of .python-version and installs the project. `make install` runs it.
set -eu

required_version=$(cat .python-version)

fail() {
    echo "Error: $*" >&2
    exit 1
}

has_required_python() {
    [ "$(.venv/bin/python -c 'import sys; print("%d.%d" % sys.version_info[:2])' 2>/dev/null)" = "$required_version" ]
}

# The lock pins uv, so the bootstrap, the environment and the images use one version.
uv_requirement=$(grep -o '^uv==[0-9.]*' requirements.lock)
if "$PYTHON" -m venv --clear .uv && .uv/bin/python -m pip install --quiet "$uv_requirement"; then
    # Started as a module, uv also considers the interpreter that PYTHON names.
    run_uv() { .uv/bin/python -m uv "$@"; }
elif command -v uv >/dev/null; then
    run_uv() { uv "$@"; }
else
    fail "cannot install uv with '$PYTHON'. Install Python 3 with its venv module (python3-venv on Debian and" \
        "Ubuntu), or uv (https://docs.astral.sh/uv/), and run make again."
fi

if ! has_required_python; then
    run_uv venv --quiet --clear --python "$required_version" .venv ||
        fail "Python $required_version is not installed, and uv cannot download it. Install it from python.org," \
            "with your package manager or with conda, put it on PATH, and run make again."
fi

install_packages() {
    run_uv pip install --quiet --python .venv --compile-bytecode "$@"
}

install_packages --requirements requirements.lock

# The lock omits torch, whose build depends on the machine. uv reads its version from pyproject.toml.
install_torch() {
    install_packages --constraints requirements.lock "$@" torch
}

if [ "$TORCH_BACKEND" != auto ]; then
    install_torch ${TORCH_BACKEND:+--torch-backend "$TORCH_BACKEND"}
elif ! install_torch --torch-backend auto 2>.venv/torch-index.log; then
    echo "Cannot use PyTorch's index (see .venv/torch-index.log). Installing torch from the default index," \
        "whose Linux build includes 3 GB of CUDA libraries." >&2
    install_torch
fi

install_packages --no-deps --editable .
