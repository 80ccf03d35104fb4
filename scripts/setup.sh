#!/bin/sh
# Create .venv and install the project. Without a GPU, prefer the CPU builds, which are gigabytes smaller.
set -eu
PYTHON=${PYTHON:-python3}
TORCH=2.13.0

"$PYTHON" -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14))' || {
    echo "error: ood needs Python 3.11 to 3.13. Name one with: make setup PYTHON=python3.11" >&2
    exit 1
}
[ -x .venv/bin/python ] || "$PYTHON" -m venv .venv

# Most installed modules are never imported, so compiling them all would only double the wait.
install() { .venv/bin/python -m pip install --quiet --no-compile --disable-pip-version-check "$@"; }

echo "Installing into .venv; this takes a few minutes."
if nvidia-smi -L >/dev/null 2>&1; then
    install --editable '.[all,dev]'
    exit
fi
if [ "$(uname -s)" = Linux ]; then
    install "torch==$TORCH+cpu" 2>/dev/null ||
        install --retries 1 --no-deps --index-url https://download.pytorch.org/whl/cpu "torch==$TORCH+cpu" 2>/dev/null ||
        echo "No CPU build of torch can be had here; taking the default build."
fi
install --editable '.[all-cpu,dev]'
