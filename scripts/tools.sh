# Sourced by the other scripts: moves to the checkout and installs the cached Python tools.
cd "$(dirname "${BASH_SOURCE[0]}")/.."

CACHE="${XDG_CACHE_HOME:-$HOME/.cache}/leakscan-tests"
# uv installs no bytecode, so without this every start would compile the tools again.
unset PYTHONDONTWRITEBYTECODE

# Runs a command that fills the folder $1, unless that is done. Scripts that run side by side take turns.
install_once() {
    mkdir -p "$CACHE"
    (
        flock 9
        [ ! -e "$1/ready" ] || exit 0
        "${@:2}"
        touch "$1/ready"
    ) 9>"$1.lock"
}

install_python_tools() {
    python3 -m venv --clear "$TOOLS"
    "$TOOLS/bin/python" -m pip install -q uv
    "$TOOLS/bin/uv" pip install -q --python "$TOOLS/bin/python" -r scripts/requirements.txt
}

TOOLS="$CACHE/tools-$(cksum <scripts/requirements.txt | cut -d' ' -f1)"
install_once "$TOOLS" install_python_tools
