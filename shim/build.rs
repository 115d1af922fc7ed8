//! Link options for the shim.

fn main() {
    // An undefined symbol would otherwise show only when a host refuses to start.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,defs");
    println!("cargo::rerun-if-changed=build.rs");
}
