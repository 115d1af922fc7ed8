//! A set of addresses.

use std::collections::BTreeMap;
use std::ops::Range;

/// The end of each range, by its start. No two ranges touch.
#[derive(Default)]
pub struct RangeSet(BTreeMap<u64, u64>);

impl RangeSet {
    /// Adds a range that lies above all others.
    pub fn append(&mut self, range: Range<u64>) {
        match self.0.last_entry().filter(|last| *last.get() == range.start) {
            Some(mut last) => _ = last.insert(range.end),
            None => _ = self.0.insert(range.start, range.end),
        }
    }

    pub fn remove(&mut self, range: Range<u64>) {
        if range.is_empty() {
            return;
        }
        while let Some((&start, &end)) =
            self.0.range(..range.end).next_back().filter(|(_, end)| **end > range.start)
        {
            self.0.remove(&start);
            self.0.extend(
                [(start, range.start), (range.end, end)].into_iter().filter(|(start, end)| start < end),
            );
        }
    }

    pub fn range_at(&self, address: u64) -> Option<Range<u64>> {
        self.0
            .range(..=address)
            .next_back()
            .map(|(&start, &end)| start..end)
            .filter(|range| address < range.end)
    }

    pub fn ranges(&self) -> Vec<Range<u64>> {
        self.0.iter().map(|(&start, &end)| start..end).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_merge_and_split() {
        let mut set = RangeSet::default();
        [0..10, 10..20, 30..40, 50..60].into_iter().for_each(|range| set.append(range));
        set.remove(5..6);
        set.remove(15..55);
        assert_eq!(set.ranges(), [0..5, 6..15, 55..60]);
        assert_eq!((set.range_at(14), set.range_at(15)), (Some(6..15), None));
    }
}
