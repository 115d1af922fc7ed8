//! One look at one process: what is asked, and what may be believed of the answers.

use std::sync::Arc;

use leakscan_trace::{Holder, HolderState, ProcessId};

use super::Occasion;
use super::choice::ScanGroup;
use super::copies::{CopyProcess, Subject};
use super::native::NativeFacts;
use crate::host::Image;

/// Between markers, a look may catch a function that is returning or a collection half done. So
/// blocks that nothing seemed to hold must still be there after this long, with the process running.
pub const RECHECK_NS: u64 = 100_000_000;

/// What a host says when it has copied itself.
pub struct Snapshot {
    pub number: u32,
    /// As the host numbers it.
    pub pid: u32,
    pub error: u32,
    pub pause_ns: u64,
    pub has_python: bool,
    pub registers: Vec<u64>,
}

/// Where the memory is read.
pub enum Source {
    Copy(Arc<CopyProcess>),
    /// In the process itself, which is idle or must not be copied.
    Live(Arc<Subject>),
}

/// What the worker needs.
pub struct Look {
    pub source: Source,
    pub occasion: Occasion,
    pub groups: Vec<ScanGroup>,
    /// The instruction pointer, stack pointer and callee-saved registers of the thread that made the copy.
    pub registers: Vec<u64>,
    pub native: NativeFacts,
    pub has_python: bool,
}

impl Look {
    /// Called on the main thread, while the live set is as it was when the copy was made.
    pub fn new(
        source: Source,
        occasion: Occasion,
        groups: Vec<ScanGroup>,
        native: NativeFacts,
        snapshot: Option<Snapshot>,
    ) -> Self {
        let (has_python, registers) = match (&source, snapshot) {
            (_, Some(snapshot)) => (snapshot.has_python, snapshot.registers),
            (Source::Copy(_), None) => (false, Vec::new()),
            (Source::Live(subject), None) => (super::python::runtime_address(subject) != 0, Vec::new()),
        };
        Self { source, occasion, groups, registers, native, has_python }
    }
}

/// What holds one group.
#[derive(Clone)]
pub struct Answer {
    /// A bit for each block that this is true of.
    pub agreeing: u8,
    pub holder: Holder,
}

impl Answer {
    pub fn cannot_tell(note: &str) -> Self {
        Self { agreeing: u8::MAX, holder: Holder { note: Some(note.to_owned()), ..Holder::default() } }
    }

    /// Whether it rests on having found no reference.
    pub fn is_negative(&self) -> bool {
        matches!(self.holder.state, Some(HolderState::Garbage | HolderState::Unowned))
    }
}

/// The answers by group, or why there are none.
pub type Outcome = Result<Vec<Answer>, String>;

/// A look whose answers have not been written.
pub struct PendingLook {
    pub look: Arc<Look>,
    pub process: ProcessId,
    pub pid: u32,
    pub time_ns: u64,
    /// None if the process was not copied.
    pub pause_ns: Option<u64>,
    pub reserved_bytes: u64,
    /// By group, a bit for each block that is known to have been kept. None until that is known.
    pub kept: Option<Vec<u8>>,
    pub outcome: Option<Outcome>,
}

impl PendingLook {
    /// Notes which blocks the running process still has, once it is time.
    pub fn recheck(&mut self, image: &Image, now_ns: u64) {
        let is_frozen = matches!(self.look.source, Source::Copy(_));
        if self.kept.is_none() && now_ns >= self.time_ns + RECHECK_NS && (is_frozen || self.outcome.is_some())
        {
            self.kept = Some(self.look.groups.iter().map(|group| group.still_live(image)).collect());
        }
    }

    pub fn records(&self) -> impl Iterator<Item = Holder> {
        self.look.groups.iter().enumerate().filter_map(|(index, group)| {
            let answer = match self.outcome.as_ref()? {
                Ok(answers) => answers.get(index)?.clone(),
                Err(reason) => Answer::cannot_tell(reason),
            };
            let (all, kept) = (group.all_blocks(), self.kept.as_ref().map(|kept| kept[index]));
            let examined = match self.look.source {
                Source::Copy(_) if !answer.is_negative() => all,
                _ if answer.holder.state.is_none() => all,
                _ => kept?,
            };
            let agreeing = (examined & answer.agreeing).count_ones();
            (agreeing * 2 > (all & answer.agreeing).count_ones()).then(|| Holder {
                process: self.process,
                site: group.site,
                time_ns: self.time_ns,
                examined: examined.count_ones(),
                agreeing,
                ..answer.holder
            })
        })
    }
}
