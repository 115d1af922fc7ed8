//! `--holders`: asks a host about the blocks of its growing sites, and checks what it answers.

mod choice;
mod schedule;

use foldhash::HashMap;
use leakscan_protocol::{self as protocol, Event, HolderTexts, Question, UNKNOWN_LENGTH};
use leakscan_trace::{
    Container, HeldObject, Holder, HolderState, Kernel, ProcessId, ProcessSlice, Record, SiteId,
};

use crate::host::{Image, text};
use crate::journal::Journal;
use crate::ledger::Moment;
use choice::Group;
use schedule::Schedule;

/// A process whose sites have all grown by less than this is left alone.
const WORTH_A_LOOK: i64 = 4 << 10;
/// Between markers, a look may catch a function that is returning or a collection half done. So
/// blocks that nothing seemed to hold must still be there after this long, with the process running.
const PROBATION_NS: u64 = 100_000_000;
/// A request that has waited this long is explained in the report, until a look succeeds.
const PATIENCE_NS: u64 = 1_000_000_000;
const UNANSWERED: &str = "the process gave no safe moment to look: it runs no Python, or its main thread \
                          was blocked";
const MAX_NAMES: usize = 16;

/// One process's looks.
#[derive(Default)]
pub struct Holders {
    schedule: Schedule,
    /// By site, with older growth fading at every look.
    growth: HashMap<SiteId, i64>,
    /// The groups of the look in progress.
    asked: Option<Vec<Group>>,
    /// The kernel's figures from before the scan took its memory.
    kernel: Option<Kernel>,
    on_probation: Vec<(Group, u8, Holder)>,
    /// When to say that the host has not come to look.
    overdue_ns: Option<u64>,
}

/// What a host has said since it was last asked.
#[derive(Default)]
pub struct Replies {
    answers: HashMap<u32, (u8, Holder)>,
    /// Once the look is over, whether it saw all objects.
    ended: Option<bool>,
}

impl Replies {
    pub fn add(&mut self, event: Event) {
        match event {
            Event::Holder { group, state, agreeing, length, shape, texts }
                if (group as usize) < protocol::MAX_GROUPS =>
            {
                self.answers.insert(group, (agreeing, holder(state, length, shape, texts)));
            }
            Event::Looked { saw_all, .. } => self.ended = Some(saw_all),
            _ => {}
        }
    }
}

fn holder(state: protocol::HolderState, length: u64, shape: &[u64], texts: &[u8]) -> Holder {
    let (texts, cycle) = HolderTexts::unpack(texts);
    let given = |bytes: &[u8]| (!bytes.is_empty()).then(|| text(bytes));
    let length = (length != UNKNOWN_LENGTH).then_some(length);
    let (shape, dtype) = (shape.iter().take(MAX_NAMES).copied().collect(), given(texts.dtype));
    Holder {
        state: match state {
            protocol::HolderState::Unknown => None,
            protocol::HolderState::Reachable => Some(HolderState::Reachable),
            protocol::HolderState::Garbage => Some(HolderState::Garbage),
            protocol::HolderState::Unowned => Some(HolderState::Unowned),
        },
        path: given(texts.path),
        container: given(texts.container).map(|type_name| Container { type_name, length }),
        object: given(texts.object).map(|type_name| HeldObject {
            type_name,
            shape: dtype.is_some().then_some(shape),
            dtype,
        }),
        cycle: cycle.take(MAX_NAMES).map(text).collect(),
        note: given(texts.note),
        ..Holder::default()
    }
}

impl Holders {
    /// Follows a slice, and keeps the memory of a scan in progress out of it.
    pub fn follow(&mut self, slice: &mut ProcessSlice) {
        for change in &slice.changes {
            *self.growth.entry(change.site).or_default() += change.bytes;
        }
        match self.asked {
            Some(_) => slice.kernel = slice.kernel.and(self.kernel),
            None => self.kernel = slice.kernel.or(self.kernel),
        }
    }

    /// Whether to ask for a look. Called after every slice.
    pub fn wants_look(&mut self, now: Moment) -> bool {
        if self.schedule.is_first_marker(now) {
            // What came before was start-up.
            self.growth.clear();
        }
        let is_due = self.schedule.is_due(now) && self.asked.is_none();
        let is_wanted = is_due && self.growth.values().any(|bytes| *bytes >= WORTH_A_LOOK);
        if is_wanted {
            self.overdue_ns.get_or_insert(now.time_ns + PATIENCE_NS);
        }
        is_wanted
    }

    /// Says why the growing sites have no holder, ever more rarely, while the host does not look.
    pub fn explain_silence(&mut self, process: ProcessId, now: Moment, journal: &mut Journal) {
        if self.overdue_ns.is_some_and(|overdue| now.time_ns >= overdue) {
            self.overdue_ns = Some(now.time_ns * 2);
            for site in choice::top_sites(&self.growth) {
                let note = Some(UNANSWERED.to_owned());
                journal.push(Record::Holder(Holder {
                    process,
                    site,
                    time_ns: now.time_ns,
                    note,
                    ..Holder::default()
                }));
            }
        }
    }

    /// Posts the blocks for a host that is waiting to look.
    pub fn ask(&mut self, image: &Image, question: &Question, now: Moment) {
        let groups = choice::groups(image, &self.growth);
        question.post(groups.iter().map(Group::blocks));
        self.growth.retain(|_, bytes| {
            *bytes /= 4;
            *bytes != 0
        });
        self.schedule.begin(now);
        (self.asked, self.overdue_ns) = (Some(groups), None);
    }

    /// Writes the answers of a look that has just ended.
    pub fn conclude(&mut self, process: ProcessId, image: &mut Image, now: Moment, journal: &mut Journal) {
        let Some(saw_all) = image.replies.ended else { return };
        let mut replies = std::mem::take(&mut image.replies);
        let is_at_marker = self.schedule.end(now);
        for (group, index) in self.asked.take().into_iter().flatten().zip(0..) {
            let Some((agreeing, holder)) = replies.answers.remove(&index) else { continue };
            let holder = Holder { process, site: group.site, time_ns: now.time_ns, ..holder };
            match holder.state {
                Some(HolderState::Garbage | HolderState::Unowned) if !saw_all => {}
                Some(HolderState::Garbage | HolderState::Unowned) if !is_at_marker => {
                    self.on_probation.push((group, agreeing, holder));
                }
                _ => {
                    self.on_probation.retain(|(older, ..)| older.site != group.site);
                    confirm(&group, agreeing, holder, image, journal);
                }
            }
        }
    }

    /// Writes the answers whose probation is over. Not to be called once the process is shutting down.
    pub fn end_probation(&mut self, image: &Image, now: Moment, journal: &mut Journal) {
        let is_over = |(.., holder): &mut (_, _, Holder)| now.time_ns >= holder.time_ns + PROBATION_NS;
        for (group, agreeing, holder) in self.on_probation.extract_if(.., is_over) {
            confirm(&group, agreeing, holder, image, journal);
        }
    }
}

/// A block that was freed during the look says nothing, whatever has its address now.
fn confirm(group: &Group, agreeing: u8, holder: Holder, image: &Image, journal: &mut Journal) {
    let survivors = group.survivors(image);
    let (examined, confirmed) = (survivors.count_ones(), (survivors & agreeing).count_ones());
    if confirmed * 2 > agreeing.count_ones() || holder.state.is_none() {
        journal.push(Record::Holder(Holder { examined, agreeing: confirmed, ..holder }));
    }
}
