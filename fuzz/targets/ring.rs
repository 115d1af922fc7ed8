//! Whatever a host writes in its ring, the collector leaves a trace that opens and can be judged.
#![no_main]

use leakscan_analysis::{Options, analyze};
use leakscan_trace::{Ending, Trace};

libfuzzer_sys::fuzz_target!(|script: &[u8]| {
    let trace = Trace::read(&leakscan_collector::replay(script).unwrap()[..]).unwrap();
    assert_eq!(trace.ending, Ending::Closed);
    analyze(&[trace], &Options { all: true, ..Options::default() }).unwrap();
});
