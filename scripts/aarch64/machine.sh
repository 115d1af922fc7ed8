# Sourced after tools.sh: gets the emulator, and the files of the machine that it emulates.
source scripts/aarch64/debian.sh

# Debian 13 has a kernel with 16 KiB pages, and its libraries sign their return addresses.
MACHINE_RELEASE=trixie
MACHINE_PACKAGES=(
    linux-image-arm64 linux-image-arm64-16k busybox-static
    base-files base-passwd bash dash coreutils grep sed util-linux procps libc-bin
    binutils libgomp1 libjemalloc2 libmimalloc3 libtcmalloc-minimal4t64
    python3 libpython3-dev python3-filelock python3-pytest python3-pytest-timeout python3-pytest-xdist
)
MACHINE=$CACHE/aarch64-machine-$(cksum <<<"${MACHINE_PACKAGES[*]}" | cut -d' ' -f1)

unpack_machine() {
    local mirror=${DEBIAN_MIRROR-} keys=/usr/share/keyrings/debian-archive-keyring.gpg
    [ -n "$mirror" ] || mirror=$(apt-get update --print-uris | sed -n "s|^'\(.*/debian\)/dists/.*|\1|p" | sed -n 1p)
    if [ -z "$mirror" ] || [ ! -e "$keys" ]; then
        echo "This needs Debian's packages: set DEBIAN_MIRROR to a mirror, and install debian-archive-keyring." >&2
        return 2
    fi
    echo "deb [signed-by=$keys] $mirror $MACHINE_RELEASE main" >"$MACHINE.list"
    unpack_packages "$MACHINE" -o "Dir::Etc::SourceList=$MACHINE.list" -o Dir::Etc::SourceParts=- \
        -o Dir::State::status=/dev/null -o APT::Architecture=arm64 -o APT::Architectures=arm64 \
        -- "${MACHINE_PACKAGES[@]}"
    # What the packages' own scripts would have done.
    cp "$MACHINE/usr/share/base-passwd/passwd.master" "$MACHINE/etc/passwd"
    cp "$MACHINE/usr/share/base-passwd/group.master" "$MACHINE/etc/group"
}

use_machine() {
    use_packages aarch64-qemu qemu-system-arm qemu-user cpio
    install_once "$MACHINE" unpack_machine
}
