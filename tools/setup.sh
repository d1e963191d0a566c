#!/bin/sh
# Create .venv and install the pinned tools. PYTHON names the interpreter to use.
set -eu
cd "$(dirname "$0")/.."

fits() { "$1" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; }

if ! fits .venv/bin/python; then
    found=
    # A distribution's Python is built with optimizations that pyenv's lacks, and runs Ansible a fifth faster.
    system=$(/usr/bin/python3 -c 'import ensurepip; print("/usr/bin/python3")' 2>/dev/null || true)
    for candidate in ${PYTHON:-$system python3 python3.13 python3.12 python3.11}; do
        if fits "$candidate"; then found=$candidate && break; fi
    done
    if [ -z "$found" ]; then
        echo "Ansible needs Python 3.11 or later, and ${PYTHON:-python3} is not that." >&2
        echo "Install one, then run: make setup PYTHON=/path/to/python" >&2
        exit 1
    fi
    echo "Creating .venv with $("$found" --version)"
    if ! "$found" -m venv --clear .venv; then
        rm -rf .venv
        echo "$found cannot create a virtual environment. On Debian and Ubuntu, install python3-venv." >&2
        exit 1
    fi
fi

[ -x .venv/bin/uv ] || .venv/bin/python -m pip install --quiet --disable-pip-version-check -c constraints-dev.txt uv

# uv reads none of pip's settings, so hand it pip's index if there is one.
index=${PIP_INDEX_URL:-$(.venv/bin/python -m pip config get global.index-url 2>/dev/null || true)}
if [ -n "$index" ] && [ -z "${UV_DEFAULT_INDEX:-}${UV_INDEX_URL:-}" ]; then
    export UV_DEFAULT_INDEX="$index"
fi
echo "Installing requirements-dev.txt into .venv"
# Without compiled files every Ansible command starts three times slower where PYTHONDONTWRITEBYTECODE is set.
.venv/bin/uv pip install --quiet --system-certs --compile-bytecode --python .venv \
    -r requirements-dev.txt -c constraints-dev.txt
