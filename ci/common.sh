# Sourced by the scripts in this folder: moves to the project's root and sets up .venv.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Installs those of these Debian packages that are missing.
need_packages() {
    command -v apt-get >/dev/null || { echo "Not Debian; make sure that these are installed: $*" >&2; return; }
    dpkg -s "$@" >/dev/null 2>&1 && return
    local as_root=()
    [ "$(id -u)" = 0 ] || as_root=(sudo)
    "${as_root[@]}" apt-get update -qq || true
    DEBIAN_FRONTEND=noninteractive "${as_root[@]}" apt-get install -qq -y --no-install-recommends "$@"
}

if ! cmp -s pyproject.toml .venv/installed.toml; then
    "${PYTHON:-python3}" -m venv .venv
    .venv/bin/python -m pip install --quiet --editable '.[dev]'
    cp pyproject.toml .venv/installed.toml
fi
export PATH="$PWD/.venv/bin:$PATH"
