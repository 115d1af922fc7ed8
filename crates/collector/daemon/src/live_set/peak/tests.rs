use leakscan_protocol::{Backing, BlockHome, Chance, MemoryKind};

use super::*;
use crate::live_set::{Allocation, Blocks, Mapping, Mappings, RunClock, estimate_residency};
use crate::system::residency::Residency;

const MIB: u64 = 1 << 20;
const NO_LIMITS: TouchLimits = TouchLimits { newly_touched: None, most_held: None };

/// A live set whose stacks are numbered like their sites. Stack 0 is the empty one.
#[derive(Default)]
struct Job {
    tallies: Tallies,
    blocks: Blocks,
    mappings: Mappings,
    filter: PeakFilter,
}

/// Bytes by stack.
type Sizes = Vec<(u32, i64)>;

fn sizes(changes: Vec<Change>) -> Sizes {
    changes.iter().filter(|it| it.bytes != 0).map(|it| (it.site.0, it.bytes)).collect()
}

fn mib(pairs: &[(u32, i64)]) -> Sizes {
    pairs.iter().map(|(stack, size)| (*stack, size << 20)).collect()
}

fn touched(size: u64) -> TouchLimits {
    TouchLimits { newly_touched: Some(size * MIB), most_held: None }
}

/// Each block has a gibibyte of address space to itself.
fn address(block: u64) -> u64 {
    block << 30
}

impl Job {
    fn new() -> Self {
        let mut job = Self::default();
        (0..200).for_each(|_| _ = job.tallies.add(MemoryKind::Heap));
        job
    }

    fn allocate_as(&mut self, block: u64, stack: u32, size: u64, home: BlockHome, chance: Chance) {
        let allocation = Allocation { size, chance, home, has_header: true, tally: TallyId(stack) };
        self.blocks.allocate(address(block), allocation, &mut self.tallies);
    }

    fn allocate(&mut self, block: u64, stack: u32, size: u64) {
        self.allocate_as(block, stack, size * MIB, BlockHome::OwnMapping, Chance::CERTAIN);
    }

    fn map(&mut self, block: u64, stack: u32, size: u64) {
        let (length, tally, born) = (size * MIB, TallyId(stack), RunClock::default());
        let mapping =
            Mapping { length, backing: Backing::Private, tally, object: None, object_resident: 0, born };
        self.mappings.map(address(block), mapping, &mut self.tallies);
    }

    fn free(&mut self, block: u64) {
        self.blocks.free(address(block), &mut self.tallies);
    }

    fn spike(&mut self, stack: u32, size: u64) {
        self.allocate(999, stack, size);
        self.free(999);
    }

    /// Finds the first so many mebibytes of those blocks resident.
    fn measure(&mut self, resident: &[(u64, u64)]) {
        let mut residency = Residency::default();
        resident
            .iter()
            .for_each(|(block, size)| residency.resident.push(address(*block)..address(*block) + size * MIB));
        self.blocks.apply_residency(&residency, true, &mut self.tallies);
        let objects = Some(&mut Default::default());
        self.mappings.apply_residency(&residency, objects, RunClock::default(), &mut self.tallies);
    }

    /// The peak and the slice.
    fn end_slice(&mut self, limits: TouchLimits) -> (Option<Sizes>, Sizes) {
        let site = |tally: TallyId, _| SiteId(tally.0);
        let peak =
            self.filter.select_peak(&self.tallies, || limits).map(|peak| sizes(peak.into_changes(site)));
        (peak, sizes(self.tallies.take_changes(site)))
    }
}

#[test]
fn a_peak_holds_what_was_live_at_the_high_point_and_nothing_later() {
    let mut job = Job::new();
    job.allocate(1, 1, 10);
    job.spike(2, 20);
    job.spike(3, 50);
    job.allocate(2, 4, 30);
    job.measure(&[(1, 10), (2, 30)]);
    assert_eq!(job.end_slice(touched(110)), (Some(mib(&[(1, 10), (3, 50)])), mib(&[(1, 10), (4, 30)])));
}

#[test]
fn a_rise_that_stays_and_a_fall_are_no_peaks() {
    let mut job = Job::new();
    job.allocate(1, 1, 10);
    job.measure(&[(1, 10)]);
    assert_eq!(job.end_slice(NO_LIMITS).0, None);
    job.free(1);
    job.spike(2, 5);
    assert_eq!(job.end_slice(NO_LIMITS).0, None);
}

#[test]
fn untouched_blocks_make_no_peak_and_take_no_blame() {
    let mut job = Job::new();
    job.spike(1, 640);
    assert_eq!(job.end_slice(touched(1)).0, None);

    job.allocate_as(1, 1, 30 * MIB, BlockHome::Region, Chance::CERTAIN);
    job.free(1);
    assert_eq!(job.end_slice(TouchLimits { newly_touched: None, most_held: Some(MIB) }).0, None);

    job.map(1, 1, 640);
    job.spike(2, 100);
    job.mappings.unmap(address(1), 640 * MIB, &mut job.tallies);
    assert_eq!(job.end_slice(touched(101)).0, Some(mib(&[(2, 100)])));
}

#[test]
fn a_reserve_that_survives_counts_in_the_peak_as_it_was_measured() {
    let mut job = Job::new();
    job.allocate(1, 1, 640);
    job.spike(2, 100);
    job.measure(&[(1, 20)]);
    assert_eq!(job.end_slice(touched(120)).0, Some(mib(&[(1, 20), (2, 100)])));
}

#[test]
fn reused_and_moved_pages_need_no_faults() {
    let mut job = Job::new();
    job.allocate_as(1, 1, 30 * MIB, BlockHome::Region, Chance::CERTAIN);
    job.free(1);
    job.allocate(2, 2, 10);
    job.measure(&[(2, 10)]);
    assert_eq!(job.end_slice(touched(10)).0, Some(mib(&[(1, 30)])));

    job.blocks.resize(address(2), &mut job.tallies);
    job.spike(3, 50);
    assert_eq!(job.end_slice(touched(40)).0, Some(mib(&[(2, -10), (3, 50)])));
}

#[test]
fn a_block_that_a_slice_caught_half_filled_peaks_in_the_next() {
    let mut job = Job::new();
    job.allocate(1, 1, 100);
    job.measure(&[(1, 40)]);
    assert_eq!(job.end_slice(touched(40)), (None, mib(&[(1, 40)])));
    job.free(1);
    assert_eq!(job.end_slice(touched(60)), (Some(mib(&[(1, 60)])), mib(&[(1, -40)])));
}

#[test]
fn a_block_that_is_freed_while_it_is_measured_still_peaks() {
    let mut job = Job::new();
    job.allocate(1, 1, 100);
    job.measure(&[]);
    assert_eq!(job.end_slice(touched(100)), (Some(mib(&[(1, 100)])), vec![]));
}

#[test]
fn only_higher_peaks_are_written_until_a_new_group_begins() {
    let mut job = Job::new();
    let mut is_written = |size| {
        job.spike(1, size);
        job.end_slice(NO_LIMITS).0.is_some()
    };
    assert_eq!([10, 10, 20, 5, 5, 5].map(&mut is_written), [true, false, true, false, true, false]);
    job.filter.begin_group();
    job.spike(1, 1);
    assert!(job.end_slice(NO_LIMITS).0.is_some());
}

#[test]
fn a_few_samples_are_no_peak_and_many_are() {
    for (samples, is_peak) in [(4, false), (40, true)] {
        let mut job = Job::new();
        (0..samples)
            .for_each(|block| job.allocate_as(block, 1, 64, BlockHome::Region, Chance::from_halvings(14)));
        (0..samples).for_each(|block| job.free(block));
        assert_eq!(job.end_slice(NO_LIMITS).0.is_some(), is_peak);
    }
}

#[test]
fn small_stacks_are_summed_without_a_stack() {
    let mut job = Job::new();
    (2..102).for_each(|stack| job.allocate_as(stack.into(), stack, 1000, BlockHome::Region, Chance::CERTAIN));
    job.spike(1, 10);
    (2..102).for_each(|block| job.free(block));
    assert_eq!(job.end_slice(NO_LIMITS).0, Some(vec![(0, 100_000), (1, 10 << 20)]));
}

#[test]
fn a_dead_process_keeps_what_it_had_and_gains_what_it_touched() {
    let mut job = Job::new();
    job.allocate(1, 1, 500);
    job.measure(&[(1, 1)]);
    job.end_slice(NO_LIMITS);
    job.allocate(2, 2, 100);
    job.measure(&[(1, 1), (2, 40)]);
    job.end_slice(NO_LIMITS);

    job.allocate(3, 3, 640);
    job.allocate(4, 4, 20);
    job.map(5, 5, 30);
    estimate_residency(&mut job.blocks, Some(&mut job.mappings), 111 * MIB, &mut job.tallies);
    assert_eq!(job.end_slice(touched(111)), (None, mib(&[(2, 60), (4, 20), (5, 30)])));
}
