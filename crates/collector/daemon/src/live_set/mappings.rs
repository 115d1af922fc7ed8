//! The live ranges of a process's address space.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashMap;
use leakscan_protocol::Backing;

use super::tally::{HighPoint, Tallies, TallyId};
use super::unmeasured::{Pages, Unmeasured};
use super::{LiveBlock, RunClock, Undo};
use crate::arch::page_size;
use crate::system::residency::{Residency, ScanRange};

/// Without a marker in between, a mapping is this old before new pages in it are a pool's growth.
const OLD_NS: u64 = 1_000_000_000;

/// What a host mapped.
#[derive(Clone, Copy, Debug)]
pub struct Mapping {
    /// The length asked for.
    pub length: u64,
    /// What stands behind it.
    pub backing: Backing,
    /// Its stack.
    pub tally: TallyId,
    /// A shared-memory file and the offset in it.
    pub object: Option<(u64, u64)>,
    /// What that file had in memory, which this process need not have touched.
    pub object_resident: u64,
    /// When it was mapped.
    pub born: RunClock,
}

#[derive(Clone, Copy)]
struct Entry {
    mapping: Mapping,
    /// False again once a part of it has been unmapped.
    measured: bool,
    pages: Pages,
    /// The last high point before it was mapped.
    after: HighPoint,
    /// Resident bytes as counted, and the part of them that came late.
    resident: u64,
    late: u64,
}

/// The most that any process has seen of each shared file, until one of them counts it.
#[derive(Default)]
pub struct SharedObjects(HashMap<(u64, u64), u64>);

impl Entry {
    fn page_range(&self, start: u64) -> Range<u64> {
        start..start + self.mapping.length.next_multiple_of(page_size())
    }

    fn is_counted(&self) -> bool {
        matches!(self.mapping.backing, Backing::Private | Backing::PrivateFile | Backing::Shared)
    }

    fn add_to_sums(&self, sign: i64, tallies: &mut Tallies) {
        if self.is_counted() {
            let tally = tallies.get(self.mapping.tally);
            tally.bytes += sign * (self.resident - self.late) as i64;
            tally.late_bytes += sign * self.late as i64;
            tally.untouched += sign * (self.mapping.length - self.resident) as i64;
            tally.blocks += sign;
        }
    }

    /// A part of it, with its share of the counts until the next measurement.
    fn split_part(&self, offset: u64, length: u64) -> Self {
        let share =
            |bytes: u64| (u128::from(bytes) * u128::from(length) / u128::from(self.mapping.length)) as u64;
        let object = self.mapping.object.map(|(file, start)| (file, start.wrapping_add(offset)));
        let mapping =
            Mapping { length, object, object_resident: share(self.mapping.object_resident), ..self.mapping };
        Self { mapping, measured: false, resident: share(self.resident), late: share(self.late), ..*self }
    }

    /// Its share of the level by which high points are found.
    fn shift_level(&self, sign: i64, tallies: &mut Tallies) {
        if self.is_counted() {
            let is_assumed = self.pages == Pages::Unknown && self.mapping.object.is_none();
            let bytes = if is_assumed { self.mapping.length } else { self.resident };
            tallies.shift_level(self.mapping.tally, sign * bytes as i64);
        }
    }

    /// None for a shared file, whose pages another process may have touched.
    fn unmeasured_part(&self) -> Option<Unmeasured> {
        let bytes = self.mapping.length - self.resident;
        let is_open = self.is_counted() && self.mapping.object.is_none() && self.pages != Pages::Settled;
        (is_open && bytes > 0).then_some(Unmeasured { bytes, needs_faults: true })
    }

    /// Counts it by that resident part. `is_old` says that new pages are a pool's growth.
    fn set_resident(&mut self, resident: u64, is_old: bool, tallies: &mut Tallies) {
        let early = if is_old { self.resident - self.late } else { resident.saturating_sub(self.late) };
        let late = resident.saturating_sub(early);
        let (gain, late_gain) = (resident as i64 - self.resident as i64, late as i64 - self.late as i64);
        tallies.correct(self.mapping.tally, self.after, |tally| {
            tally.add_resident(gain);
            tally.bytes -= late_gain;
            tally.late_bytes += late_gain;
        });
        if self.pages == Pages::Unknown && self.mapping.backing == Backing::Private {
            tallies.fault_credit -= gain;
        }
        *self = Self { measured: true, pages: self.pages.after_measurement(gain), resident, late, ..*self };
    }

    fn resident_bytes(&self, start: u64, residency: &Residency) -> u64 {
        residency
            .bytes_within(self.page_range(start))
            .max(self.mapping.object_resident)
            .min(self.mapping.length)
    }
}

/// Disjoint ranges by their start.
#[derive(Default)]
pub struct Mappings {
    live: BTreeMap<u64, Entry>,
    unmapped: Undo<Vec<(u64, Entry)>>,
}

impl Mappings {
    /// Only the allocators' regions, for a fork child: the rest is counted in its parent.
    pub fn for_fork_child(&self) -> Self {
        let regions = self.live.iter().filter(|(_, entry)| entry.mapping.backing == Backing::Allocator);
        Self { live: regions.map(|(start, entry)| (*start, *entry)).collect(), ..Self::default() }
    }

    /// Adds a range, in place of whatever was there.
    pub fn map(&mut self, start: u64, mapping: Mapping, tallies: &mut Tallies) {
        let (pages, after) = (Pages::Unknown, tallies.high_point());
        self.replace_range(
            start,
            Entry { mapping, measured: false, pages, after, resident: 0, late: 0 },
            tallies,
        );
    }

    /// Removes a range, which may cover parts of several mappings.
    pub fn unmap(&mut self, start: u64, length: u64, tallies: &mut Tallies) {
        let removed = self.remove_range(start..start + length.next_multiple_of(page_size()), tallies);
        self.unmapped.push(start, removed);
    }

    /// Stops counting the pages of a range that counts as something else now. Gives the ids of the shared files in it.
    pub fn stop_counting(&mut self, range: Range<u64>, tallies: &mut Tallies) -> Vec<u64> {
        let removed = self.remove_range(
            range.start / page_size() * page_size()..range.end.next_multiple_of(page_size()),
            tallies,
        );
        removed.iter().filter_map(|(_, entry)| Some(entry.mapping.object?.0)).collect()
    }

    /// Puts back what the latest [`unmap`](Self::unmap) from that address removed.
    pub fn unmap_failed(&mut self, start: u64, tallies: &mut Tallies) {
        for (start, entry) in self.unmapped.latest(start).cloned().unwrap_or_default() {
            self.replace_range(start, Entry { after: tallies.high_point(), ..entry }, tallies);
        }
    }

    /// Notes that what was last unmapped from that address was only moved, and returns it.
    pub fn note_moved(&self, start: u64, tallies: &mut Tallies) -> Option<Mapping> {
        let moved = self.unmapped.latest(start)?;
        tallies.fault_credit += moved.iter().map(|(_, entry)| entry.resident as i64).sum::<i64>();
        moved.first().map(|(_, entry)| entry.mapping)
    }

    fn replace_range(&mut self, start: u64, entry: Entry, tallies: &mut Tallies) {
        self.remove_range(entry.page_range(start), tallies);
        self.insert(start, entry, tallies);
        entry.shift_level(1, tallies);
    }

    fn insert(&mut self, start: u64, entry: Entry, tallies: &mut Tallies) {
        if entry.mapping.length > 0 {
            entry.add_to_sums(1, tallies);
            self.live.insert(start, entry);
        }
    }

    fn overlapping_entries(&self, range: Range<u64>) -> impl Iterator<Item = (u64, &Entry)> {
        let below_end = self.live.range(..range.end).rev().map(|(start, entry)| (*start, entry));
        below_end
            .take_while(move |(start, entry)| entry.page_range(*start).end > range.start && !range.is_empty())
    }

    /// Removes a range of whole pages, and returns the parts that lay in it.
    fn remove_range(&mut self, range: Range<u64>, tallies: &mut Tallies) -> Vec<(u64, Entry)> {
        let mut hit: Vec<_> =
            self.overlapping_entries(range.clone()).map(|(start, entry)| (start, *entry)).collect();
        for (start, entry) in &mut hit {
            self.live.remove(start);
            entry.add_to_sums(-1, tallies);
            let length = entry.mapping.length;
            let [from, to] =
                [range.start, range.end].map(|address| address.saturating_sub(*start).min(length));
            self.insert(*start, entry.split_part(0, from), tallies);
            self.insert(*start + to, entry.split_part(to, length - to), tallies);
            (*start, *entry) = (*start + from, entry.split_part(from, to - from));
            entry.shift_level(-1, tallies);
            if let Some(part) = entry.unmeasured_part() {
                tallies.note_unmeasured(entry.mapping.tally, entry.after, part, 0);
            }
        }
        hit
    }

    /// The tallies that may yet change through one of these mappings.
    pub(crate) fn tallies_in_use(&self) -> impl Iterator<Item = TallyId> {
        let unmapped = self.unmapped.all().flatten().map(|(_, entry)| entry);
        self.live.values().chain(unmapped).map(|entry| entry.mapping.tally)
    }

    /// The mapping that begins at that address.
    pub(crate) fn live_block(&self, address: u64) -> Option<LiveBlock> {
        let Mapping { length, born, tally, .. } =
            self.live.get(&address).filter(|entry| entry.is_counted())?.mapping;
        Some(LiveBlock { address, size: length, born: born.time_ns, tally })
    }

    /// All mappings that count as memory.
    pub(crate) fn live_blocks(&self) -> impl Iterator<Item = LiveBlock> {
        self.live.keys().filter_map(|address| self.live_block(*address))
    }

    /// The ranges to scan: all that hold memory, or only the counted ones not measured yet.
    pub(crate) fn ranges_to_scan(&self, all: bool) -> impl Iterator<Item = ScanRange> {
        let is_wanted = move |entry: &Entry| {
            if all { entry.mapping.backing != Backing::File } else { entry.is_counted() && !entry.measured }
        };
        self.live.iter().filter(move |(_, entry)| is_wanted(entry)).map(|(start, entry)| ScanRange {
            range: entry.page_range(*start),
            without_file_pages: entry.mapping.backing == Backing::PrivateFile,
        })
    }

    /// Adds what this process sees of shared files.
    pub(crate) fn note_shared_objects(&self, residency: &Residency, objects: &mut SharedObjects) {
        for (start, entry) in &self.live {
            if let Some(object) = entry.mapping.object {
                let most = objects.0.entry(object).or_default();
                *most = entry.resident_bytes(*start, residency).max(*most);
            }
        }
    }

    /// Counts mappings by their resident part. Without `objects`, it does only the
    /// unmeasured ones that no other process can share.
    pub(crate) fn apply_residency(
        &mut self,
        residency: &Residency,
        mut objects: Option<&mut SharedObjects>,
        now: RunClock,
        tallies: &mut Tallies,
    ) {
        for (start, entry) in self.live.iter_mut().filter(|(_, entry)| entry.is_counted()) {
            let resident = match (&mut objects, entry.mapping.object) {
                (_, None) if !residency.has_seen(entry.page_range(*start)) => continue,
                (Some(objects), Some(object)) => {
                    objects.0.remove(&object).unwrap_or(0).min(entry.mapping.length)
                }
                (None, object) if entry.measured || object.is_some() => continue,
                _ => entry.resident_bytes(*start, residency),
            };
            let born = entry.mapping.born;
            let is_old =
                entry.measured && (now.markers > born.markers || now.time_ns > born.time_ns + OLD_NS);
            entry.set_resident(resident, is_old, tallies);
        }
    }

    /// The mappings that may have more resident than is known, by their addresses.
    pub(super) fn unmeasured_parts(&self, tallies: &Tallies) -> impl Iterator<Item = (u64, Unmeasured)> {
        let parts = self.live.iter().filter_map(|(start, entry)| Some((*start, entry.unmeasured_part()?)));
        parts.filter(|(start, _)| tallies.can_make_peak(self.live[start].mapping.tally))
    }

    /// Counts that much of a mapping's unmeasured part as resident, for good.
    pub(super) fn assume_touched(&mut self, start: u64, bytes: u64, tallies: &mut Tallies) {
        if let Some(entry) = self.live.get_mut(&start) {
            entry.set_resident(entry.resident + bytes, false, tallies);
            entry.pages = Pages::Settled;
        }
    }

    /// The shared memory that is counted against this process.
    pub(crate) fn shared_bytes(&self) -> u64 {
        self.live
            .values()
            .filter(|entry| entry.mapping.backing == Backing::Shared)
            .map(|entry| entry.resident)
            .sum()
    }

    /// The part of its shared mappings that the process itself has resident.
    pub(crate) fn touched_shared_bytes(&self, residency: &Residency) -> u64 {
        let shared = self.live.iter().filter(|(_, entry)| entry.mapping.backing == Backing::Shared);
        shared.map(|(start, entry)| residency.bytes_within(entry.page_range(*start))).sum()
    }

    /// The id and the counted bytes of each mapping of a shared file.
    pub(crate) fn counted_objects(&self) -> impl Iterator<Item = (u64, u64)> {
        self.live.values().filter_map(|entry| Some((entry.mapping.object?.0, entry.resident)))
    }

    /// The resident bytes of the allocators' regions: the mapped ones, and those `others` that the
    /// hooks do not see, less any mapping inside them.
    pub(crate) fn in_regions(&self, residency: &Residency, others: impl Iterator<Item = Range<u64>>) -> u64 {
        let resident = |range| residency.bytes_within(range);
        let mapped = self.live.iter().filter(|(_, entry)| entry.mapping.backing == Backing::Allocator);
        let unseen = others.map(|region| {
            let inside = self.overlapping_entries(region.clone()).map(|(start, entry)| {
                resident(start.max(region.start)..entry.page_range(start).end.min(region.end))
            });
            resident(region.clone()) - inside.sum::<u64>()
        });
        mapped.map(|(start, entry)| resident(entry.page_range(*start))).chain(unseen).sum()
    }
}
