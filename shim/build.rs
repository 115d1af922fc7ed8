//! Link options for the shim.

fn main() {
    // An undefined symbol would otherwise show only when a host refuses to start.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,defs");
    // `leakscan attach` knows by it whether a job has this build of the shim already.
    println!("cargo::rustc-cdylib-link-arg=-Wl,--build-id");
    println!("cargo::rerun-if-changed=build.rs");
}
