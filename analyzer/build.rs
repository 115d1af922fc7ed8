//! Builds the shim, so that the binary can embed it. Stable Cargo cannot depend on a `cdylib`.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

/// The shim and all that it is built from.
const SOURCES: [&str; 4] = ["shim", "crates/host", "crates/formats", "Cargo.toml"];

fn main() {
    let variable = |name| env::var(name).unwrap_or_else(|_| panic!("Cargo sets {name}"));
    let workspace = PathBuf::from(variable("CARGO_MANIFEST_DIR")).join("..");
    let (target, output) = (variable("TARGET"), PathBuf::from(variable("OUT_DIR")));
    let folder = output.join("shim");
    let status = Command::new(variable("CARGO"))
        .args(["build", "--release", "--package", "leakshim", "--target", &target, "--target-dir"])
        .arg(&folder)
        .current_dir(&workspace)
        // Under clippy, the outer build lints the shim already.
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status()
        .expect("cannot run Cargo");
    assert!(status.success(), "the shim did not build");
    let shim = folder.join(target).join("release/libleakshim.so");
    println!("cargo::rustc-env=LEAKSCAN_SHIM={}", shim.display());
    // The wheel takes both from here; see pyproject.toml.
    fs::copy(shim, output.join("libleakshim.so")).expect("cannot copy the shim");
    fs::copy(workspace.join("shim/include/leakscan.h"), output.join("leakscan.h"))
        .expect("cannot copy the header");
    for source in SOURCES.map(|source| workspace.join(source)).iter().filter(|source| source.exists()) {
        println!("cargo::rerun-if-changed={}", source.display());
    }
}
