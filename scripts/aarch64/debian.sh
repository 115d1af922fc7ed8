# Sourced after tools.sh: unpacks Debian packages into a folder. It needs no root, and installs nothing.

# Downloads packages and what they depend on, and unpacks them into the folder $1. The other arguments go to
# apt-get: its options first, then `--`, then the packages.
unpack_packages() {
    local root=$1 state=$1.apt options=() package
    shift
    while [ "$1" != -- ]; do options+=("$1") && shift; done
    rm -rf "$root" "$state"
    mkdir -p "$root" "$state"/{lists,archives}/partial
    options+=(-qq -o Acquire::Retries=3 -o "Dir::State::Lists=$state/lists" -o "Dir::Cache=$state" -o Debug::NoLocking=true)
    options+=(-o "APT::Sandbox::User=$(id -un)" -o Acquire::IndexTargets::deb::DEP-11::DefaultEnabled=false)
    # The machine's own hooks would act on the machine.
    printf '#clear %s;\n' APT::Update::Post-Invoke APT::Update::Post-Invoke-Success >"$state/config"
    apt-get -c "$state/config" "${options[@]}" update
    apt-get "${options[@]}" install --download-only --no-install-recommends -y "$@" >/dev/null
    find "$state/archives" -name '*.deb' | while read -r package; do
        dpkg-deb --fsys-tarfile "$package" | tar -x --no-same-owner -C "$root"
    done
    rm -r "$state"
}

# Puts programs for this machine on the path. $1 names their folder in the cache. What the machine has
# already is not downloaded.
use_packages() {
    local root=$CACHE/$1 libraries
    install_once "$root" unpack_packages "$root" -- "${@:2}"
    export PATH=$root/usr/bin:$root/usr/sbin:$root/bin:$root/sbin:$PATH
    libraries=lib/$(uname -m)-linux-gnu
    export LD_LIBRARY_PATH=$root/usr/$libraries:$root/$libraries${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
}
