//! Counts a process's markers, and thins a flood of them.

use std::collections::BTreeMap;
use std::time::Duration;

use leakscan_trace::{EpochCount, EpochSource, ProcessId};

/// Markers of one source that each end a slice, however fast they come.
const UNTHINNED: u64 = 256;

#[derive(Default)]
struct SourceCount {
    count: u64,
    /// The count that the trace has.
    written: u64,
    /// The count at which the allowance began.
    allowance_from: u64,
    last_slice_ns: u64,
}

#[derive(Default)]
pub struct MarkerCounts(BTreeMap<EpochSource, SourceCount>);

impl MarkerCounts {
    /// Counts a marker. Gives its number if it is to end a slice.
    pub fn count_marker(&mut self, source: EpochSource, now_ns: u64, period: Duration) -> Option<u64> {
        let counts = self.0.entry(source).or_default();
        counts.count += 1;
        let is_spaced = Duration::from_nanos(now_ns - counts.last_slice_ns) >= period / 2;
        (counts.count - counts.allowance_from <= UNTHINNED || is_spaced).then(|| {
            (counts.written, counts.last_slice_ns) = (counts.count, now_ns);
            counts.count
        })
    }

    /// A flush shows that someone reads the trace in parts, each of which needs its markers.
    pub fn renew_allowance(&mut self) {
        self.0.values_mut().for_each(|counts| counts.allowance_from = counts.count);
    }

    /// The counts that are ahead of the trace.
    pub fn take_counts(&mut self, process: ProcessId) -> impl Iterator<Item = EpochCount> {
        self.0.iter_mut().filter(|(_, counts)| counts.written < counts.count).map(move |(&source, counts)| {
            counts.written = counts.count;
            EpochCount { process, source, count: counts.count }
        })
    }
}
