//! What is known of a process's resident pages, kept up to date within a budget.
//!
//! Most processes are scanned whole at every measurement. One that is too large for that is scanned where it
//! can have grown: in new ranges, and where pages were absent. The pages that it had are checked in turn, in
//! what is left of the budget and between measurements. So only a release of pages can be seen late.

use crate::system::budget::Budget;
use crate::system::pagemap::{Pagemap, merge_ranges, restrict};
use crate::system::residency::{RangeSet, Residency, ScanRange};

#[derive(Clone, Default)]
pub struct ResidentPages {
    pub known: Residency,
    /// All that the last measurement asked for.
    plan: Vec<ScanRange>,
    /// Where something else has been allocated since.
    replaced: RangeSet,
    /// Where the turn through the plan goes on, if one is under way.
    turn_at: Option<u64>,
    /// The last measurement had no time for a whole turn.
    is_large: bool,
}

/// How to scan.
#[derive(Clone, Copy)]
pub struct Scanner<'a> {
    pub pagemap: &'a Pagemap,
    /// Whether the process may share anonymous pages.
    pub forked: bool,
}

fn addresses(plan: &[ScanRange]) -> RangeSet {
    plan.iter().map(|part| part.range.clone()).collect()
}

impl ResidentPages {
    /// Forgets what is known of these ranges.
    pub fn note_replaced(&mut self, ranges: &[ScanRange]) {
        self.replaced = self.replaced.union(&addresses(&merge_ranges(ranges.to_vec())));
    }

    /// Brings the `wanted` ranges up to date. Those that are new may use the whole `budget`, and the others
    /// one of so many `parts` of it. None if the pages are gone.
    pub fn update(
        &mut self,
        scanner: Scanner,
        wanted: Vec<ScanRange>,
        budget: Budget,
        parts: usize,
    ) -> Option<()> {
        let plan = scanner.pagemap.plan(wanted);
        let seen =
            addresses(&self.plan).difference(&self.known.unseen.union(&std::mem::take(&mut self.replaced)));
        let (all, seen) = (addresses(&plan), addresses(&plan).intersection(&seen));
        self.known =
            Residency { resident: self.known.resident.intersection(&seen), unseen: all.difference(&seen) };
        self.plan = plan;
        if self.is_large {
            let mut absent = merge_ranges(restrict(&self.plan, &seen.difference(&self.known.resident)));
            // These cost the most, since the file's own pages are walked each time.
            absent.sort_by_key(|part| part.without_file_pages);
            self.scan_unseen(scanner, budget)?;
            self.scan(scanner, &absent, budget.part(2 * parts))?;
        } else {
            self.turn_at = None;
        }
        let is_whole_turn = self.turn_at.is_none();
        self.take_turn(scanner, budget.part(parts))?;
        self.is_large = !is_whole_turn || self.turn_at.is_some();
        self.scan_unseen(scanner, budget)
    }

    pub fn has_unseen(&self) -> bool {
        !self.known.unseen.is_empty()
    }

    pub fn has_unfinished_turn(&self) -> bool {
        self.turn_at.is_some()
    }

    /// Does some of what the last measurement had no time for.
    pub fn catch_up(&mut self, scanner: Scanner, budget: Budget) {
        let done = if self.has_unseen() {
            self.scan_unseen(scanner, budget)
        } else {
            self.take_turn(scanner, budget)
        };
        if done.is_none() {
            *self = Self::default();
        }
    }

    fn scan_unseen(&mut self, scanner: Scanner, budget: Budget) -> Option<()> {
        self.scan(scanner, &restrict(&self.plan, &self.known.unseen), budget).map(drop)
    }

    fn take_turn(&mut self, scanner: Scanner, budget: Budget) -> Option<()> {
        let rest = std::iter::once(self.turn_at.unwrap_or(0)..u64::MAX).collect();
        let left = self.scan(scanner, &restrict(&self.plan, &rest), budget)?;
        self.turn_at = left.runs().next().map(|run| run.start);
        Some(())
    }

    /// Returns what it had no time for.
    fn scan(&mut self, scanner: Scanner, plan: &[ScanRange], budget: Budget) -> Option<RangeSet> {
        if plan.is_empty() {
            return Some(RangeSet::default());
        }
        let Residency { resident, unseen: left } = scanner.pagemap.scan(plan, scanner.forked, budget)?;
        let done = addresses(plan).difference(&left);
        self.known.resident = self.known.resident.difference(&done).union(&resident);
        self.known.unseen = self.known.unseen.difference(&done);
        Some(left)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::arch::{huge_page_size, page_size};

    /// With no budget, each scan makes one call, and the ranges lie too far apart to share one.
    #[test]
    fn a_process_too_large_for_its_budget_is_known_in_steps_and_then_followed_where_it_grows() {
        const BLOCKS: usize = 16;
        let stride = 2 * huge_page_size() as usize;
        let mut memory = vec![0u8; (BLOCKS + 1) * stride];
        let first = memory.as_ptr().align_offset(huge_page_size() as usize);
        let address = |memory: &[u8], block: usize| memory[first + block * stride..].as_ptr() as u64;
        let wanted: Vec<ScanRange> = (0..BLOCKS)
            .map(|block| address(&memory, block))
            .map(|start| (start..start + page_size()).into())
            .collect();
        (0..BLOCKS - 1).for_each(|block| memory[first + block * stride] = 1);
        std::hint::black_box(&memory);

        let pagemap = Pagemap::open(std::process::id()).unwrap();
        let (scanner, nothing) = (Scanner { pagemap: &pagemap, forked: false }, Budget::of(Duration::ZERO));
        let (mut pages, last) = (ResidentPages::default(), wanted[BLOCKS - 1].range.clone());
        pages.update(scanner, wanted.clone(), nothing, 1).unwrap();
        assert!(!pages.known.has_seen(last.clone()));
        while pages.has_unseen() {
            pages.catch_up(scanner, nothing);
        }
        assert_eq!(pages.known.bytes_within(0..u64::MAX), (BLOCKS as u64 - 1) * page_size());

        memory[first + (BLOCKS - 1) * stride] = 1;
        std::hint::black_box(&memory);
        pages.update(scanner, wanted, nothing, 1).unwrap();
        assert!(pages.has_unfinished_turn() && !pages.has_unseen());
        assert_eq!(pages.known.bytes_within(last), page_size());
    }
}
