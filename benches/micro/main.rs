//! `cargo build --release && cargo bench -p leakscan-benches`. The unwinder has its own, in its crate.

mod hook;
mod live_set;
mod ring;
mod trace;

use criterion::Criterion;

fn main() {
    hook::run_under_the_shim();
    let mut criterion = Criterion::default().configure_from_args();
    for group in [hook::bench, ring::bench, live_set::bench, trace::bench] {
        group(&mut criterion);
    }
    criterion.final_summary();
}
