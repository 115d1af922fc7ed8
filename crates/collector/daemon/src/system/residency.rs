//! Sets of addresses, and which of a process's have memory behind them.

use std::ops::Range;

/// Sorted, disjoint runs of addresses, each with the total length of those before it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RangeSet(Vec<(Range<u64>, u64)>);

impl RangeSet {
    /// Adds a run that does not begin before the others.
    pub fn push(&mut self, range: Range<u64>) {
        match self.0.last_mut() {
            _ if range.is_empty() => {}
            Some((last, _)) if range.start <= last.end => last.end = last.end.max(range.end),
            Some((last, before)) => {
                let total = *before + last.end - last.start;
                self.0.push((range, total));
            }
            None => self.0.push((range, 0)),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn runs(&self) -> impl Iterator<Item = Range<u64>> {
        self.0.iter().map(|(run, _)| run.clone())
    }

    /// The parts of the range that lie in a run.
    pub fn runs_within(&self, range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let later = self.0[self.0.partition_point(|(run, _)| run.end <= range.start)..].iter();
        later
            .map(move |(run, _)| run.start.max(range.start)..run.end.min(range.end))
            .take_while(|part| !part.is_empty())
    }

    fn bytes_below(&self, address: u64) -> u64 {
        let count = self.0.partition_point(|(run, _)| run.start < address);
        self.0[..count].last().map_or(0, |(run, before)| before + run.end.min(address) - run.start)
    }

    /// The bytes of the range that lie in a run.
    pub fn bytes_within(&self, range: Range<u64>) -> u64 {
        self.bytes_below(range.end).saturating_sub(self.bytes_below(range.start))
    }

    pub fn union(&self, other: &Self) -> Self {
        self.runs().chain(other.runs()).collect()
    }

    pub fn intersection(&self, other: &Self) -> Self {
        other.runs().flat_map(|run| self.runs_within(run)).collect()
    }

    pub fn difference(&self, other: &Self) -> Self {
        let starts = [0].into_iter().chain(other.runs().map(|run| run.end));
        let ends = other.runs().map(|run| run.start).chain([u64::MAX]);
        starts.zip(ends).flat_map(|(start, end)| self.runs_within(start..end)).collect()
    }
}

impl FromIterator<Range<u64>> for RangeSet {
    fn from_iter<I: IntoIterator<Item = Range<u64>>>(ranges: I) -> Self {
        let (mut ranges, mut set) = (Vec::from_iter(ranges), Self::default());
        // This sort merges sequences that are in order already, as these mostly are.
        ranges.sort_by_key(|range| range.start);
        ranges.into_iter().for_each(|range| set.push(range));
        set
    }
}

/// The answer to a scan of pages.
#[derive(Clone, Default)]
pub struct Residency {
    /// The resident and the swapped pages.
    pub resident: RangeSet,
    /// What was asked for, but has not been looked at yet.
    pub unseen: RangeSet,
}

impl Residency {
    pub fn bytes_within(&self, range: Range<u64>) -> u64 {
        self.resident.bytes_within(range)
    }

    pub fn has_seen(&self, range: Range<u64>) -> bool {
        self.unseen.bytes_within(range) == 0
    }
}

/// A range of addresses to scan.
#[derive(Clone)]
pub struct ScanRange {
    pub range: Range<u64>,
    /// Whether to leave out pages of files. Telling them apart costs the kernel a cache miss for every page.
    pub without_file_pages: bool,
}

impl From<Range<u64>> for ScanRange {
    fn from(range: Range<u64>) -> Self {
        Self { range, without_file_pages: false }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn set_of(bits: u64) -> RangeSet {
        (0..64).rev().filter(|bit| bits >> bit & 1 == 1).map(|bit| bit..bit + 1).collect()
    }

    proptest! {
        #[test]
        fn sets_of_ranges_combine_as_bits_do(a: u64, b: u64) {
            prop_assert_eq!(set_of(a).union(&set_of(b)), set_of(a | b));
            prop_assert_eq!(set_of(a).intersection(&set_of(b)), set_of(a & b));
            prop_assert_eq!(set_of(a).difference(&set_of(b)), set_of(a & !b));
            prop_assert_eq!(set_of(a).bytes_within(8..16), u64::from((a & 0xff00).count_ones()));
        }
    }
}
