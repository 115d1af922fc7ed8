//! What is read of a broken file is true, and the break is reported.

use leakscan_analysis::{Options, analyze};
use leakscan_trace::{Change, Ending, Peak, ProcessId, ReadError, Record, SiteId, Trace};
use proptest::prelude::*;
use proptest::sample::Index;

use crate::{VERSION_1, framing, sample, trace_of};

const HEADER_BYTES: usize = 16;

/// Where the chunk with that byte begins, and what the chunks before it hold.
fn sound_before(position: usize) -> (u64, Trace) {
    let (mut offset, mut records) = (HEADER_BYTES, Vec::new());
    let all = sample::records();
    let held = all.split_inclusive(|record| matches!(record, Record::Slice(_)));
    for (stored, held) in framing::chunks(VERSION_1).zip(held) {
        if offset + HEADER_BYTES + stored.len() > position {
            break;
        }
        offset += HEADER_BYTES + stored.len();
        records.extend_from_slice(held);
    }
    (offset as u64, trace_of(records))
}

fn judge(trace: Trace) -> bool {
    analyze(&[trace], &Options { all: true, ..Options::default() }).is_ok_and(|report| report.complete)
}

#[test]
fn every_prefix_gives_its_whole_chunks() {
    assert!(matches!(Trace::read(&[][..]), Err(ReadError::Empty)));
    for length in 1..VERSION_1.len() {
        let trace = Trace::read(&VERSION_1[..length]).unwrap();
        assert_eq!(trace, sound_before(length).1, "cut at {length}");
        assert!(!judge(trace));
    }
}

#[test]
fn joined_traces_are_refused_wherever_the_first_was_cut() {
    for length in HEADER_BYTES..=VERSION_1.len() {
        let joined = [&VERSION_1[..length], VERSION_1].concat();
        assert!(matches!(Trace::read(&joined[..]), Err(ReadError::Joined)), "cut at {length}");
    }
}

#[test]
fn a_peak_is_filed_under_its_slice_and_checked_like_one() {
    let read = |peak: &Peak| {
        let mut records = sample::records();
        let last_slice = records.iter().rposition(|record| matches!(record, Record::Slice(_))).unwrap();
        records.insert(last_slice, Record::Peak(peak.clone()));
        Trace::read(&sample::file(&records)[..]).unwrap()
    };
    let slices = trace_of(sample::records()).slices;
    let change = Change { bytes: 1 << 20, ..Change::default() };
    let peak = Peak { time_ns: slices.last().unwrap().time_ns, changes: vec![change], ..Peak::default() };
    assert_eq!(read(&peak).peaks, [(slices.len() - 1, peak.clone())]);
    for unsound in [
        Peak { time_ns: 0, ..peak.clone() },
        Peak { process: ProcessId(999), ..peak.clone() },
        Peak { changes: vec![Change { site: SiteId(999), ..change }], ..peak.clone() },
    ] {
        assert!(matches!(read(&unsound).ending, Ending::Damaged { .. }));
    }
}

#[test]
fn every_flipped_bit_is_reported_at_its_chunk() {
    for (position, bit) in (0..VERSION_1.len()).flat_map(|position| (0..8).map(move |bit| (position, bit))) {
        let mut file = VERSION_1.to_vec();
        file[position] ^= 1 << bit;
        let (start, sound) = sound_before(position);
        match Trace::read(&file[..]) {
            Err(ReadError::Foreign | ReadError::Newer(_)) => assert!(position < HEADER_BYTES),
            other => {
                let trace = other.unwrap();
                assert!(matches!(trace.ending, Ending::Damaged { offset, .. } if offset == start));
                assert_eq!(Trace { ending: Ending::Cut, ..trace }, sound);
            }
        }
    }
}

#[test]
fn a_kind_of_record_from_a_later_release_is_skipped() {
    let records = [&[3, 100, 1, 2][..], &framing::records_of(VERSION_1)].concat();
    assert_eq!(Trace::read(&framing::file_of(&records)[..]).unwrap(), trace_of(sample::records()));
}

/// Values at the edges of what a field may hold.
fn extreme() -> impl Strategy<Value = i64> {
    prop_oneof![-2..3i64, Just(1 << 50), Just(-1 << 50), Just(i64::MAX), any::<i32>().prop_map(i64::from)]
}

fn distort(record: &mut Record, field: u8, value: i64) {
    let amount = value.clamp(-1 << 50, 1 << 50);
    match record {
        Record::Exit(exit) => exit.time_ns = value as u64,
        Record::Process(process) => process.time_ns = value as u64,
        Record::EpochCount(count) => count.count = value as u64,
        Record::Run(run) => run.limit.iter_mut().for_each(|limit| limit.bytes = value as u64),
        Record::Slice(slice) if field == 0 => slice.time_ns = value as u64,
        Record::Slice(slice) if field == 1 => slice.marker.iter_mut().for_each(|it| it.number = value as u64),
        Record::Slice(slice) => {
            let part = &mut slice.processes[0];
            match (field, part.changes.first_mut(), &mut part.kernel) {
                (2, Some(change), _) => change.bytes = amount,
                (3, Some(change), _) => change.blocks = amount,
                (4, Some(change), _) => change.variance_added = value as u64,
                (5, Some(change), _) => change.variance_removed = value as u64,
                (6, _, Some(kernel)) => kernel.charged = amount.unsigned_abs(),
                (7, _, Some(kernel)) => kernel.freed_resident = amount,
                _ => part.teardown = true,
            }
        }
        _ => {}
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn garbage_behind_sound_checksums_is_refused_or_judged(
        changes in prop::collection::vec(any::<(Index, u8)>(), 1..4),
    ) {
        let mut records = framing::records_of(VERSION_1);
        changes.into_iter().for_each(|(at, byte)| *at.get_mut(&mut records) = byte);
        match Trace::read(&framing::file_of(&records)[..]) {
            Ok(trace) => {
                let is_complete = trace.is_complete();
                prop_assert!(!judge(trace) || is_complete);
            }
            Err(error) => prop_assert!(matches!(error, ReadError::OverLimit(_))),
        }
    }

    #[test]
    fn absurd_figures_are_judged(changes in prop::collection::vec((any::<Index>(), 0..9u8, extreme()), 1..30)) {
        let mut records = sample::records();
        changes.into_iter().for_each(|(at, field, value)| distort(at.get_mut(&mut records), field, value));
        if let Ok(trace) = Trace::read(&sample::file(&records)[..]) {
            let is_complete = trace.is_complete();
            prop_assert_eq!(judge(trace), is_complete);
        }
    }
}
