# Sourced after tools.sh: lets Cargo build for aarch64 on another processor.
source scripts/aarch64/debian.sh

AARCH64=aarch64-unknown-linux-gnu

# Builds Rust's standard library in the folder $1, from conda-forge's copy of its source.
build_standard_library() {
    local libraries=$1/lib/rustlib/$AARCH64/lib
    rm -rf "$1"
    micromamba create -qy -p "$1/source" -c conda-forge --no-deps "rust-src=$(rustc -V | cut -d' ' -f2)"
    RUSTC_BOOTSTRAP=1 RUSTFLAGS='-Zforce-unstable-if-unmarked --cap-lints allow' __CARGO_DEFAULT_LIB_METADATA=std \
        CARGO_INCREMENTAL=0 CARGO_PROFILE_RELEASE_OPT_LEVEL=1 \
        cargo build -q --release --target "$AARCH64" --target-dir "$1/build" \
        --manifest-path "$1/source/lib/rustlib/src/rust/library/sysroot/Cargo.toml"
    mkdir -p "$libraries"
    cp "$1/build/$AARCH64"/release/deps/*.rlib "$libraries"
    rm -r "$1/source" "$1/build"
}

# `rustup target add aarch64-unknown-linux-gnu` makes the build needless.
use_standard_library() {
    [ ! -d "$(rustc --print target-libdir --target "$AARCH64")" ] || return 0
    local sysroot
    sysroot=$CACHE/aarch64-rust-$(rustc -vV | cksum | cut -d' ' -f1)
    install_once "$sysroot" build_standard_library "$sysroot"
    export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUSTFLAGS=--sysroot=$sysroot
}

# $1 is gcc, or g++ for both.
use_cross_compiler() {
    use_packages "aarch64-$1" "$1-aarch64-linux-gnu" libc6-dev-arm64-cross
    # This linker script names its libraries by the paths that they would be installed at.
    local script=$CACHE/aarch64-$1/usr/aarch64-linux-gnu/lib/libc.so
    if grep -qs ' /usr/' "$script"; then
        sed -i 's| /usr/aarch64-linux-gnu/lib/| |g' "$script"
    fi
    export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
}
