//! Any file, and any records inside a sound chunk, are refused or give a report.
#![no_main]

#[path = "../../crates/formats/trace/tests/hostile/framing.rs"]
mod framing;

use leakscan_analysis::{Options, analyze};
use leakscan_trace::Trace;
use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};

fuzz_target!(|file: &[u8]| {
    if let Ok(trace) = Trace::read(file) {
        let _ = analyze(&[trace], &Options { all: true, ..Options::default() });
    }
});

// Nearly every change to a file fails a checksum, so most changes are made to its records.
fuzz_mutator!(|data: &mut [u8], size: usize, room: usize, seed: u32| {
    if seed.is_multiple_of(16) {
        return fuzzer_mutate(data, size, room);
    }
    let mut records = framing::records_of(&data[..size]);
    let length = records.len().min(room);
    records.resize(room, 0);
    let length = fuzzer_mutate(&mut records, length, room);
    let file = framing::file_of(&records[..length]);
    let size = file.len().min(room);
    data[..size].copy_from_slice(&file[..size]);
    size
});
