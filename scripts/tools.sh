# Sourced by the other scripts: moves to the checkout and makes the cached Python tools.
cd "$(dirname "${BASH_SOURCE[0]}")/.."

wanted=$(cksum <scripts/requirements.txt | cut -d' ' -f1)
TOOLS="${XDG_CACHE_HOME:-$HOME/.cache}/leakscan-tests/tools-$wanted"
if [ ! -e "$TOOLS/ready" ]; then
    python3 -m venv --clear "$TOOLS"
    "$TOOLS/bin/python" -m pip install -q -r scripts/requirements.txt
    touch "$TOOLS/ready"
fi
