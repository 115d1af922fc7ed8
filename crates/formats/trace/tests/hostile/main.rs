//! Old, cut, damaged and oversized traces.

mod damage;
mod framing;
mod limits;
mod sample;

use leakscan_trace::{Record, Trace};

const VERSION_1: &[u8] = include_bytes!("../../../../../tests/data/trace-v1.bin");

fn trace_of(records: impl IntoIterator<Item = Record>) -> Trace {
    let mut trace = Trace::default();
    records.into_iter().for_each(|record| trace.add(record));
    trace
}

#[test]
fn a_stored_trace_of_version_1_reads_as_it_was_written() {
    assert_eq!(Trace::read(VERSION_1).unwrap(), trace_of(sample::records()));
}
