#!/bin/sh
# Installs or upgrades torchkeeper for this user, from the clone that holds this file. See --help.
set -eu

here=$(CDPATH='' cd -- "$(dirname -- "$(readlink -f -- "$0")")" && pwd)

has() { command -v "$1" >/dev/null 2>&1; }
is_recent() { "$1" -I -c 'import sys; sys.exit(sys.version_info < (3, 10))' >/dev/null 2>&1; }
makes_venvs() { "$1" -I -c 'import ensurepip, venv' >/dev/null 2>&1; }

# Takes what is missing, then the packages that bring it for apt, dnf, pacman and zypper.
stop_for() {
    echo "torchkeeper needs $1." >&2
    if has apt-get; then cure="apt-get install $2"
    elif has dnf; then cure="dnf install $3"
    elif has pacman; then cure="pacman -S $4"
    elif has zypper; then cure="zypper install $5"
    else
        echo "Install it with your package manager, then run this again." >&2
        exit 2
    fi
    printf 'Install it, then run this again:\n  sudo %s\n' "$cure" >&2
    exit 2
}

if [ -n "${SUDO_USER:-}" ] && [ "$(id -u)" = 0 ]; then
    echo "Run this without sudo: torchkeeper installs into your own home folder." >&2
    exit 2
fi

# The system's Python comes first, because an active conda environment or venv may be deleted one day.
lacks_venv=
for name in /usr/bin/python3 python3 python3.14 python3.13 python3.12 python3.11 python3.10; do
    python=${PYTHON:-$name}
    is_recent "$python" || continue
    makes_venvs "$python" && exec "$python" -I -B "$here/torchkeeper_setup" install --clone "${here%/*}" "$@"
    lacks_venv=${lacks_venv:-$python}
done

if [ -n "$lacks_venv" ]; then
    version=$("$lacks_venv" -V)
    version=${version#Python }
    stop_for "the venv module of $lacks_venv" "python${version%.*}-venv" python3-pip python python3-pip
fi
stop_for "Python 3.10 or newer${PYTHON:+, which $PYTHON is not}" "python3 python3-venv" python3.12 python python312
