//! Counts a process's markers, and thins a flood of them.

use std::collections::BTreeMap;
use std::time::Duration;

use leakscan_protocol::MarkerSource;
use leakscan_trace::{EpochCount, EpochSource, ProcessId};

/// Markers of one source that each end a slice, however fast they come.
const UNTHINNED: u64 = 256;

#[derive(Default)]
struct Stream {
    count: u64,
    /// The count that the trace has.
    written: u64,
    /// The count at which the allowance began.
    allowance_from: u64,
    last_slice_ns: u64,
}

#[derive(Default)]
pub struct Markers(BTreeMap<EpochSource, Stream>);

impl Markers {
    /// Counts a marker. Gives its number if it is to end a slice.
    pub fn admit(&mut self, source: EpochSource, now_ns: u64, period: Duration) -> Option<u64> {
        let stream = self.0.entry(source).or_default();
        stream.count += 1;
        let is_spaced = Duration::from_nanos(now_ns - stream.last_slice_ns) >= period / 2;
        (stream.count - stream.allowance_from <= UNTHINNED || is_spaced).then(|| {
            (stream.written, stream.last_slice_ns) = (stream.count, now_ns);
            stream.count
        })
    }

    /// A flush shows that someone reads the trace in parts, each of which needs its markers.
    pub fn renew_allowance(&mut self) {
        self.0.values_mut().for_each(|stream| stream.allowance_from = stream.count);
    }

    /// The counts that are ahead of the trace.
    pub fn take_counts(&mut self, process: ProcessId) -> impl Iterator<Item = EpochCount> {
        self.0.iter_mut().filter(|(_, stream)| stream.written < stream.count).map(move |(&source, stream)| {
            stream.written = stream.count;
            EpochCount { process, source, count: stream.count }
        })
    }
}

pub fn source(source: MarkerSource) -> EpochSource {
    match source {
        MarkerSource::Api => EpochSource::Api,
        MarkerSource::Function => EpochSource::Function,
        MarkerSource::Keras => EpochSource::Keras,
        MarkerSource::Lightning => EpochSource::Lightning,
        MarkerSource::Transformers => EpochSource::Transformers,
        MarkerSource::Torch => EpochSource::Torch,
        MarkerSource::Output => EpochSource::Output,
    }
}
