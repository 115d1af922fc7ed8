//! Plays any bytes as the events of a host, through the ring and the live set into a trace. For
//! property tests and fuzzing.
//!
//! Plain garbage is refused at its first word. So the bytes are a script, most of whose steps write
//! well-formed events that carry any values in any order.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::fs::FileExt;
use std::time::Duration;

use leakscan_protocol::{BlockEvent, Channel, Event, RingEvent as _, Sampling};
use leakscan_ring::{Producers, RingSet, TAG_BITS};
use leakscan_trace::{Peak, ProcessId, ProcessImage, Record, Slice};
use rustix::fs::{MemfdFlags, memfd_create};

use crate::host::{
    EventContext, HostProcess, Image, RequestKind, RingReader, SlicePart, Traced, WorkThinning,
};
use crate::interner::Interner;
use crate::live_set::RunClock;
use crate::shared_memory::SharedChannel;
use crate::symbolizer::Symbolizer;
use crate::system::{identity::ProcessIdentity, process_handle::ProcessHandle};
use crate::trace_writer::TraceWriter;

const LONGEST_BODY: usize = 24;

/// Small numbers, powers of two, and both just short of a limit.
fn next_word(script: &mut &[u8]) -> u64 {
    let mut byte = || u64::from(script.split_off_first().copied().unwrap_or(0));
    match byte() {
        small @ ..128 => small,
        shift @ ..192 => byte() << (shift % 64),
        shift => (u64::MAX >> (shift % 64)) ^ byte(),
    }
}

/// Writes the shortest event with that tag that the script's next words make.
fn write_event(rings: RingSet, tag: u64, script: &mut &[u8]) {
    let (mut rest, mut body) = (*script, Vec::new());
    while body.len() <= LONGEST_BODY {
        let written = BlockEvent::read(tag, &body).map(|event| event.write(rings));
        if written.or_else(|| Event::read(tag, &body).map(|event| event.write(rings))).is_some() {
            *script = rest;
            return;
        }
        body.push(next_word(&mut rest));
    }
}

fn cut_slice(host: &mut HostProcess, producers: Producers, interner: &mut Interner, time_ns: u64) {
    loop {
        let Some(Traced { ring, image, .. }) = host.traced.as_deref_mut() else { return };
        let work_thinning = &mut WorkThinning::default();
        let context = &mut EventContext {
            interner,
            work_thinning,
            now: RunClock { markers: 0, time_ns },
            period: Duration::ZERO,
        };
        let words = ring.drain(image, producers, &mut [0; _], context);
        let marker = ring.request.take().and_then(|request| match request.kind {
            RequestKind::Marker(marker) => Some(marker),
            _ => None,
        });
        let mut processes = Vec::new();
        if let Some(SlicePart { slice, peak, work }) = host.take_slice(false, interner) {
            let peak = peak.map(|peak| Record::Peak(Peak { time_ns, ..peak }));
            work.into_iter()
                .map(Record::WorkCount)
                .chain(peak)
                .for_each(|record| interner.writer.push(record));
            processes.push(slice);
        }
        interner.writer.push(Record::Slice(Slice { time_ns, marker, processes }));
        if words == 0 {
            return;
        }
    }
}

/// The trace that the collector writes of such a host.
pub fn replay(mut script: &[u8]) -> io::Result<Vec<u8>> {
    let mut file = File::from(memfd_create("trace", MemfdFlags::CLOEXEC)?);
    let mut interner = Interner::new(TraceWriter::new(file.try_clone()?)?, Symbolizer::start(None)?);
    interner.writer.push(Record::Process(ProcessImage::default()));
    let sampling = if script.len().is_multiple_of(2) { Sampling::Adaptive } else { Sampling::Exact };
    let (memory, channel) = SharedChannel::create(sampling)?;
    let (memory, id, mut time_ns) = (File::from(memory), ProcessId(0), 0);
    let traced = Traced::new(
        RingReader::new(channel),
        Image::new(id, &ProcessIdentity::default(), true, None),
        None,
        0,
    );
    let traced = Some(Box::new(traced));
    let mut host = HostProcess {
        id,
        handle: ProcessHandle::of(0),
        watched: true,
        parent: None,
        rank: None,
        inherited: None,
        kernel: None,
        state: Default::default(),
        oom_kills_seen: 0,
        cpu_time: Duration::ZERO,
        traced,
    };

    while let (Some(&step), Some(traced)) = (script.split_off_first(), &host.traced) {
        let mut frequent = |kind: u64| kind << (TAG_BITS - 2) | next_word(&mut script) & (u64::MAX >> 16);
        match step {
            ..160 => write_event(traced.ring.rings(), u64::from(step % 32), &mut script),
            160..190 => write_event(traced.ring.rings(), frequent(1), &mut script),
            190..240 => write_event(traced.ring.rings(), frequent(2), &mut script),
            240..254 => {
                time_ns += 1_000_000;
                cut_slice(&mut host, Producers::Running, &mut interner, time_ns);
            }
            // A scribble on the cursors or on the ring.
            254.. => {
                let start = if step == 254 { 0 } else { size_of::<Channel>() as u64 };
                let offset = start + next_word(&mut script) % 512 * 8;
                memory.write_all_at(&next_word(&mut script).to_ne_bytes(), offset)?;
            }
        }
    }
    cut_slice(&mut host, Producers::Dead, &mut interner, time_ns);
    interner.writer.push(Record::End);
    interner.writer.flush();
    let mut trace = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut trace).map(|_| trace)
}

#[cfg(test)]
mod tests {
    use leakscan_trace::{Ending, Trace};
    use proptest::prelude::*;

    use super::replay;

    fn read(script: &[u8]) -> Trace {
        Trace::read(&replay(script).unwrap()[..]).unwrap()
    }

    /// An allocation at a small address, of the most that an event can say.
    fn huge_block(address: u8) -> [u8; 5] {
        [200, address, 192 + 18, 0, 0]
    }

    #[test]
    fn a_script_reaches_the_live_set() {
        let trace = read(&[200, 16, 100, 0, 200, 32, 7, 0, 160, 32]);
        assert!(trace.is_complete());
        assert_eq!(trace.slices[0].processes[0].changes[0].bytes, 100);
    }

    #[test]
    fn more_memory_than_there_is_room_for_is_lost_events() {
        let trace = read(&(1..100).flat_map(huge_block).collect::<Vec<_>>());
        assert!(trace.ending == Ending::Closed && !trace.is_complete());
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 1000,
            rng_seed: prop::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..Default::default()
        })]

        #[test]
        fn any_host_leaves_a_trace_that_opens(
            script in prop::collection::vec(prop_oneof![3 => 0..3u8, 1 => 0..24u8, 1 => any::<u8>()], 0..600),
        ) {
            prop_assert_eq!(read(&script).ending, Ending::Closed);
        }
    }
}
