//! Follows the memory that processes share, so that each page is charged once.
//!
//! A process's own growth shows in its resident set, which copying a page on write does not change. What the
//! job is charged is the sum of the proportional sets, which it does change. The difference between the two
//! sums is therefore the memory that was copied.
//!
//! Counting that takes a walk of every page of every process. But each copy takes a page fault, so the faults
//! that added nothing to a resident set limit what can have been copied since the last count. While they are
//! few, the count stands. Otherwise a small job is counted at once. A large one is counted on another thread,
//! and until then its slices carry the last count and say so.

use std::time::{Duration, Instant};

use leakscan_protocol::RunPage;
use leakscan_trace::{LateCount, ProcessId};

use super::page_count::{self, PageCount, PendingCount};
use crate::host::HostProcess;
use crate::system::memory_status::MemoryStatus;
use crate::system::page_faults::{MachineFaults, PageFaults};
use crate::system::smaps::ProportionalSet;

/// A count that can be out by no more than this still stands.
const NEGLIGIBLE: u64 = 128 << 10;
/// The kernel also merges and copies pages by itself, so none stands for longer than this.
const LONGEST_STAND: Duration = Duration::from_secs(120);
/// After a count on the other thread, the next waits for this many times its cost,
const REST: u32 = 50;
/// except for this many, which give a short run enough counts for a trend.
const FREE_COUNTS: u32 = 64;
/// Those follow markers, or come once the last is this part as old as the sharing itself.
const AGE_DIVISOR: u64 = 8;
/// As a limit on copying: none is known.
const UNLIMITED: u64 = u64::MAX;

/// One process's part.
#[derive(Default)]
pub struct Member {
    /// For a fork, the process from which it descends by forks alone.
    ancestor: Option<ProcessId>,
    /// Its page faults and anonymous memory when last seen.
    last_seen: Option<(PageFaults, u64)>,
    /// Its term in the job's total: roughly what its exit would take away.
    pub copied: u64,
    was_counted: bool,
}

/// The processes that may share anonymous pages have the same family.
fn family(host: &HostProcess) -> ProcessId {
    host.state.sharing.ancestor.unwrap_or(host.id)
}

/// The job's shared memory at one measurement, in bytes.
#[derive(Clone, Copy, Default)]
pub struct SharedTotals {
    /// What the live sets count.
    pub recorded: u64,
    /// What processes have resident besides, in full in each. It is nearly all inherited in a fork.
    pub unrecorded: u64,
    pub unrecorded_outside_forks: u64,
}

/// What a count is made of.
struct Census {
    members: Vec<(ProcessId, ProcessId)>,
    totals: SharedTotals,
    /// The shared memory of the other processes.
    others_shared: u64,
    began_ns: u64,
    /// The most that can have been copied since then.
    at_most: u64,
    /// A member has forked or exited since, so their shares do not add up.
    is_spoiled: bool,
}

pub struct Sharing {
    page: &'static RunPage,
    pending: Option<(PendingCount, Census)>,
    /// The last moment of which the figures are true, and the most that can have been copied since.
    true_at_ns: u64,
    at_most: u64,
    /// The last moment at which nothing was shared.
    began_ns: u64,
    counted_at: Instant,
    have_members_changed: bool,
    rests_until: Instant,
    free_counts: u32,
    last_unrecorded: u64,
    /// What the last count added to the unrecorded shared memory outside forks.
    shared_correction: i64,
    /// The kernel does not say which pages are shared.
    pub is_blind: bool,
}

impl Sharing {
    pub fn new(page: &'static RunPage) -> Self {
        Self {
            page,
            pending: None,
            true_at_ns: 0,
            at_most: 0,
            began_ns: 0,
            counted_at: Instant::now(),
            have_members_changed: false,
            rests_until: Instant::now(),
            free_counts: FREE_COUNTS,
            last_unrecorded: 0,
            shared_correction: 0,
            is_blind: false,
        }
    }

    /// The part of a new fork, which had so many faults and anonymous bytes when it joined.
    pub fn add_fork(&mut self, parent: &mut HostProcess, joined: (PageFaults, u64)) -> Member {
        if parent.state.sharing.last_seen.is_none() {
            let anonymous = MemoryStatus::of(parent.handle.key.pid).map(|status| status.anonymous);
            parent.state.sharing.last_seen =
                anonymous.map(|bytes| (PageFaults::of_process(&parent.handle, MachineFaults::read()), bytes));
        }
        self.note_change_in(family(parent));
        Member { ancestor: Some(family(parent)), last_seen: Some(joined), ..Member::default() }
    }

    pub fn note_exit(&mut self, host: &HostProcess, others: &[HostProcess]) {
        let has_children =
            others.iter().any(|other| other.inherited.is_some() && other.parent == Some(host.id));
        // What they inherited is theirs now.
        self.add_doubt(if has_children { UNLIMITED } else { 0 });
        if host.inherited.is_some() || host.state.sharing.was_counted || has_children {
            self.note_change_in(family(host));
        }
    }

    fn note_change_in(&mut self, changed: ProcessId) {
        self.have_members_changed = true;
        if let Some((_, census)) = &mut self.pending {
            census.is_spoiled |= census.members.iter().any(|(_, family)| *family == changed);
        }
    }

    fn add_doubt(&mut self, bytes: u64) {
        let pending = self.pending.as_mut().map(|(_, census)| &mut census.at_most);
        [&mut self.at_most].into_iter().chain(pending).for_each(|sum| *sum = sum.saturating_add(bytes));
    }

    /// Brings the members' terms up to date after the processes have been read, or says how late they are.
    /// `changed` is by process, and `is_awaited` says that one of them waits.
    pub fn update(
        &mut self,
        hosts: &mut [HostProcess],
        changed: &[bool],
        totals: SharedTotals,
        now_ns: u64,
        is_awaited: bool,
    ) -> Option<LateCount> {
        self.take_pending(hosts, now_ns);
        let members = self.follow_members(hosts, changed, totals);
        let stands = self.at_most <= NEGLIGIBLE
            && !self.have_members_changed
            && self.counted_at.elapsed() < LONGEST_STAND;
        if members.is_empty() {
            (self.at_most, self.shared_correction, self.began_ns) = (0, 0, now_ns);
            self.pending.iter_mut().for_each(|(_, census)| census.is_spoiled = true);
        } else if !stands && (self.is_blind || !self.count(hosts, &members, totals, now_ns, is_awaited)) {
            let at_most = (self.at_most != UNLIMITED).then_some(self.at_most);
            return Some(LateCount { counted_ns: self.true_at_ns, at_most });
        }
        self.true_at_ns = now_ns;
        None
    }

    /// The shared memory that no live set counts, with each page taken once.
    pub fn unrecorded_shared(&self, totals: SharedTotals) -> u64 {
        totals.unrecorded_outside_forks.saturating_add_signed(self.shared_correction).min(totals.unrecorded)
    }

    /// The positions of the processes that share pages. It adds what they may have copied to the doubt.
    fn follow_members(
        &mut self,
        hosts: &mut [HostProcess],
        changed: &[bool],
        totals: SharedTotals,
    ) -> Vec<usize> {
        let forks = hosts.iter().filter(|host| host.inherited.is_some() && host.state.reading.is_some());
        let families: foldhash::HashSet<_> = forks.map(family).collect();
        let has_shared = |host: &HostProcess| resident_shared(host) > NEGLIGIBLE;
        let divides_shared =
            totals.unrecorded > NEGLIGIBLE && hosts.iter().filter(|it| has_shared(it)).count() > 1;
        let moved =
            totals.unrecorded.abs_diff(std::mem::replace(&mut self.last_unrecorded, totals.unrecorded));
        self.add_doubt(if divides_shared { moved } else { 0 });

        let machine =
            if families.is_empty() || !changed.contains(&true) { None } else { MachineFaults::read() };
        let mut members = Vec::new();
        for (position, host) in hosts.iter_mut().enumerate() {
            let Some(anonymous) = host.state.reading.as_ref().map(|it| it.status.anonymous) else { continue };
            if !families.contains(&family(host)) {
                (host.state.sharing.copied, host.state.sharing.last_seen) = (0, None);
                members.extend((divides_shared && has_shared(host)).then_some(position));
                continue;
            }
            members.push(position);
            if changed[position] {
                let faults = PageFaults::of_process(&host.handle, machine);
                let last = host.state.sharing.last_seen.replace((faults, anonymous));
                let copied = last.and_then(|(then, had)| {
                    Some((faults.touched_since(then)? + had).saturating_sub(anonymous))
                });
                self.add_doubt(copied.unwrap_or(UNLIMITED));
            }
        }
        members
    }

    /// Counts now, or sees to it that a count is on its way. True if the figures are up to date.
    fn count(
        &mut self,
        hosts: &mut [HostProcess],
        members: &[usize],
        totals: SharedTotals,
        now_ns: u64,
        is_awaited: bool,
    ) -> bool {
        let statuses = || members.iter().filter_map(|at| Some(&hosts[*at].state.reading.as_ref()?.status));
        let threads: Vec<u32> = statuses().map(|status| status.thread).collect();
        let shared_of_members: u64 = members.iter().map(|at| resident_shared(&hosts[*at])).sum();
        let census = Census {
            members: members.iter().map(|at| (hosts[*at].id, family(&hosts[*at]))).collect(),
            totals,
            others_shared: hosts.iter().map(resident_shared).sum::<u64>() - shared_of_members,
            began_ns: now_ns,
            at_most: 0,
            is_spoiled: false,
        };
        if page_count::is_quick(statuses()) {
            self.pending.iter_mut().for_each(|(_, census)| census.is_spoiled = true);
            let is_done = self.apply(hosts, &census, page_count::count(&threads), now_ns);
            self.have_members_changed &= !is_done;
            return is_done;
        }
        let is_old = now_ns - self.true_at_ns > (now_ns - self.began_ns) / AGE_DIVISOR;
        let is_rested = Instant::now() >= self.rests_until;
        if self.pending.is_none() && (is_rested || self.free_counts > 0 && (is_awaited || is_old)) {
            self.free_counts -= u32::from(!is_rested);
            self.pending = Some((PendingCount::start(threads, self.page), census));
        }
        false
    }

    /// Takes the other thread's count, if it is done. Any fork or exit before this call spoils it.
    pub fn take_pending(&mut self, hosts: &mut [HostProcess], now_ns: u64) {
        let Some(count) = self.pending.as_ref().and_then(|(pending, _)| pending.take_if_done()) else {
            return;
        };
        self.rests_until = Instant::now() + count.cost * REST;
        if let Some((_, census)) = self.pending.take()
            && self.apply(hosts, &census, count, now_ns)
        {
            self.have_members_changed = false;
        }
    }

    fn apply(&mut self, hosts: &mut [HostProcess], census: &Census, count: PageCount, now_ns: u64) -> bool {
        let Some(sets) = count.sets.filter(|_| !census.is_spoiled) else { return false };
        self.is_blind = !sets.iter().any(|set| set.is_divided);
        if self.is_blind {
            return false;
        }
        let sets: foldhash::HashMap<_, _> = census.members.iter().map(|(id, _)| *id).zip(sets).collect();
        let mut counted: Vec<_> =
            hosts.iter_mut().filter_map(|host| Some((*sets.get(&host.id)?, host))).collect();
        // The collector maps each ring too.
        let shared: u64 =
            counted.iter().map(|(set, host)| set.shared.saturating_sub(host.own_memory().shared / 2)).sum();
        counted.sort_by_key(|(_, host)| family(host));
        counted.chunk_by_mut(|a, b| family(a.1) == family(b.1)).for_each(share_out_copies);

        let SharedTotals { recorded, unrecorded, unrecorded_outside_forks } = census.totals;
        let once = (shared + census.others_shared).saturating_sub(recorded).min(unrecorded);
        self.shared_correction = once as i64 - unrecorded_outside_forks as i64;
        self.true_at_ns = self.true_at_ns.max(census.began_ns.midpoint(now_ns));
        (self.at_most, self.counted_at) = (census.at_most, Instant::now());
        true
    }
}

/// Without leakscan's, and with each page in full.
fn resident_shared(host: &HostProcess) -> u64 {
    host.state.reading.as_ref().map_or(0, |it| it.status.shared.saturating_sub(host.own_memory().shared))
}

/// Gives each fork of a family the copies that only it has, and the eldest member the rest. So the terms
/// stay about right when a worker comes or goes before the next count.
fn share_out_copies(family: &mut [(ProportionalSet, &mut HostProcess)]) {
    let grown = |set: &ProportionalSet, host: &HostProcess| {
        set.whole_anonymous as i64 - host.inherited.unwrap_or(0) as i64
    };
    let total: i64 = family.iter().map(|(set, host)| set.anonymous as i64 - grown(set, host)).sum();
    let mut left = total.max(0) as u64;
    for (position, (set, host)) in family.iter_mut().enumerate().rev() {
        let own = if position == 0 {
            left
        } else {
            (set.private_anonymous as i64 - grown(set, host)).max(0) as u64
        };
        (host.state.sharing.copied, host.state.sharing.was_counted) = (own.min(left), true);
        left -= own.min(left);
    }
}
