//! `--holders`: asks a host about the blocks of its growing sites, and checks what it answers.

mod choice;
mod schedule;

use foldhash::HashMap;
use leakscan_protocol::HolderRequest;
use leakscan_trace::{Holder, HolderState, KernelFigures, ProcessId, ProcessSlice, Record, SiteId};

use crate::host::Image;
use crate::live_set::RunClock;
use crate::trace_writer::TraceWriter;
use choice::ScanGroup;
use schedule::ScanSchedule;

/// A process whose sites have all grown by less than this is left alone.
const MIN_GROWTH_BYTES: i64 = 4 << 10;
/// Between markers, a scan may catch a function that is returning or a collection half done. So
/// blocks that nothing seemed to hold must still be there after this long, with the process running.
const RECHECK_NS: u64 = 100_000_000;
/// A request that has waited this long is explained in the report, until a scan succeeds.
const OVERDUE_NS: u64 = 1_000_000_000;
const UNANSWERED: &str = "the process gave no safe moment to look: it runs no Python, or its main thread \
                          was blocked";

/// One process's scans.
#[derive(Default)]
pub struct HolderScans {
    schedule: ScanSchedule,
    /// By site, with older growth fading at every scan.
    growth: HashMap<SiteId, i64>,
    /// The groups of the scan in progress.
    asked: Option<Vec<ScanGroup>>,
    /// The kernel's figures from before the scan took its memory.
    kernel: Option<KernelFigures>,
    awaiting_recheck: Vec<(ScanGroup, u8, Holder)>,
    /// When to say that the host has not come to scan.
    overdue_ns: Option<u64>,
}

impl HolderScans {
    /// Follows a slice, and keeps the memory of a scan in progress out of it.
    pub fn observe_slice(&mut self, slice: &mut ProcessSlice) {
        for change in &slice.changes {
            *self.growth.entry(change.site).or_default() += change.bytes;
        }
        match self.asked {
            Some(_) => slice.kernel = slice.kernel.and(self.kernel),
            None => self.kernel = slice.kernel.or(self.kernel),
        }
    }

    /// Whether to ask for a scan. Called after every slice.
    pub fn wants_scan(&mut self, now: RunClock) -> bool {
        if self.schedule.is_first_marker(now) {
            // What came before was start-up.
            self.growth.clear();
        }
        let is_due = self.schedule.is_due(now) && self.asked.is_none();
        let is_wanted = is_due && self.growth.values().any(|bytes| *bytes >= MIN_GROWTH_BYTES);
        if is_wanted {
            self.overdue_ns.get_or_insert(now.time_ns + OVERDUE_NS);
        }
        is_wanted
    }

    /// Says why the growing sites have no holder, ever more rarely, while the host does not scan.
    pub fn explain_missing_scan(&mut self, process: ProcessId, now: RunClock, writer: &mut TraceWriter) {
        if self.overdue_ns.is_some_and(|overdue| now.time_ns >= overdue) {
            self.overdue_ns = Some(now.time_ns * 2);
            for site in choice::top_sites(&self.growth) {
                let note = Some(UNANSWERED.to_owned());
                writer.push(Record::Holder(Holder {
                    process,
                    site,
                    time_ns: now.time_ns,
                    note,
                    ..Holder::default()
                }));
            }
        }
    }

    /// Posts the blocks for a host that is waiting to scan.
    pub fn post_request(&mut self, image: &Image, request: &HolderRequest, now: RunClock) {
        let groups = choice::choose_groups(image, &self.growth);
        request.post(groups.iter().map(ScanGroup::requested_blocks));
        self.growth.retain(|_, bytes| {
            *bytes /= 4;
            *bytes != 0
        });
        self.schedule.begin_scan(now);
        (self.asked, self.overdue_ns) = (Some(groups), None);
    }

    /// Writes the answers of a scan that has just ended.
    pub fn write_answers(
        &mut self,
        process: ProcessId,
        image: &mut Image,
        now: RunClock,
        writer: &mut TraceWriter,
    ) {
        let Some(saw_all) = image.replies.ended else { return };
        let mut replies = std::mem::take(&mut image.replies);
        let is_at_marker = self.schedule.end_scan(now);
        for (group, index) in self.asked.take().into_iter().flatten().zip(0..) {
            let Some((agreeing, holder)) = replies.answers.remove(&index) else { continue };
            let holder = Holder { process, site: group.site, time_ns: now.time_ns, ..holder };
            match holder.state {
                Some(HolderState::Garbage | HolderState::Unowned) if !saw_all => {}
                Some(HolderState::Garbage | HolderState::Unowned) if !is_at_marker => {
                    self.awaiting_recheck.push((group, agreeing, holder));
                }
                _ => {
                    self.awaiting_recheck.retain(|(older, ..)| older.site != group.site);
                    write_if_confirmed(&group, agreeing, holder, image, writer);
                }
            }
        }
    }

    /// Writes the answers that have waited out [`RECHECK_NS`]. Not to be called once the process is shutting down.
    pub fn write_rechecked(&mut self, image: &Image, now: RunClock, writer: &mut TraceWriter) {
        let is_over = |(.., holder): &mut (_, _, Holder)| now.time_ns >= holder.time_ns + RECHECK_NS;
        for (group, agreeing, holder) in self.awaiting_recheck.extract_if(.., is_over) {
            write_if_confirmed(&group, agreeing, holder, image, writer);
        }
    }
}

/// A block that was freed during the scan says nothing, whatever has its address now.
fn write_if_confirmed(
    group: &ScanGroup,
    agreeing: u8,
    holder: Holder,
    image: &Image,
    writer: &mut TraceWriter,
) {
    let live_blocks = group.still_live(image);
    let (examined, confirmed) = (live_blocks.count_ones(), (live_blocks & agreeing).count_ones());
    if confirmed * 2 > agreeing.count_ones() || holder.state.is_none() {
        writer.push(Record::Holder(Holder { examined, agreeing: confirmed, ..holder }));
    }
}
