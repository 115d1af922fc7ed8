//! Builds the shim, so that the binary can embed it. Stable Cargo cannot depend on a `cdylib`.

use std::env;
use std::path::PathBuf;
use std::process::Command;

/// The shim and all that it is built from.
const SOURCES: [&str; 7] = [
    "shim",
    "crates/cpython",
    "crates/progress",
    "crates/protocol",
    "crates/ring",
    "crates/unwind",
    "Cargo.toml",
];

fn main() {
    let variable = |name| env::var(name).unwrap_or_else(|_| panic!("Cargo sets {name}"));
    let workspace = PathBuf::from(variable("CARGO_MANIFEST_DIR")).join("..");
    let (target, folder) = (variable("TARGET"), PathBuf::from(variable("OUT_DIR")).join("shim"));
    let status = Command::new(variable("CARGO"))
        .args(["build", "--release", "--package", "leakshim", "--target", &target, "--target-dir"])
        .arg(&folder)
        .current_dir(&workspace)
        // Under clippy, the outer build lints the shim already.
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status()
        .expect("cannot run Cargo");
    assert!(status.success(), "the shim did not build");
    println!(
        "cargo::rustc-env=LEAKSCAN_SHIM={}",
        folder.join(target).join("release/libleakshim.so").display()
    );
    for source in SOURCES.map(|source| workspace.join(source)).iter().filter(|source| source.exists()) {
        println!("cargo::rerun-if-changed={}", source.display());
    }
}
