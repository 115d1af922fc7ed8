//! Findings: what grows, where, and who holds it.

use serde::{Deserialize, Serialize};

use crate::{Container, Frame, HeldObject, HolderState, Language, Shape};

/// One line of the user's code, library pool, thread or cause, and how its memory moves.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct Finding {
    /// Why the kernel charges for it.
    pub cause: Cause,
    /// The kind of memory that makes up most of it. Null unless it is retained.
    pub memory: Option<Memory>,
    /// Its growth.
    pub bytes_per_epoch: i64,
    /// Half the width of the 95% interval that sampling puts on `bytes_per_epoch`.
    pub error_bytes: i64,
    /// Half the width of the 95% interval that sampling and its own ups and downs put on it together.
    /// Another run of the same job may differ by this much.
    pub noise_bytes: i64,
    /// Its growth per unit of [`Report::work`](crate::Report::work). Null without any.
    pub bytes_per_unit: Option<f64>,
    /// Whether it grows where epochs begin, or only at the highest point between them.
    pub measure: Measure,
    /// The innermost frame of the user's own code, else the most telling frame.
    pub blame: Option<Frame>,
    /// Its stacks, largest first. They add up to the finding, within rounding.
    pub stacks: Vec<Stack>,
    /// Who holds it. Null if there was no look.
    pub holder: Option<Holder>,
    /// A few words for it, such as `train.py:52 in batches` or `freed but resident`.
    pub title: String,
    /// How it moves.
    #[serde(with = "leakscan_trace::named")]
    pub shape: Shape,
    /// Its part of the job's growth, from 0 to 1.
    pub share: f64,
    /// Too small to make the job `growing` alone, and not among the few that do so together.
    pub minor: bool,
    /// The growth in blocks. Null unless it is retained.
    pub blocks_per_epoch: Option<f64>,
    /// The mean size of those blocks.
    pub block_bytes: Option<i64>,
    /// How far it rose: over the judged span, or from the first epoch on if it has settled.
    pub rise_bytes: i64,
    /// For what has settled, the epoch by whose beginning it had.
    pub settled_at_epoch: Option<u64>,
    /// The library's frame beneath `blame` that says most about the largest stack's blocks.
    pub allocated: Option<Frame>,
    /// The file name of the library, when this is its pool and no line of the user's is to blame.
    pub pool: Option<String>,
    /// The thread, when its stacks hold none of the user's code.
    pub thread: Option<Thread>,
    /// The name of the library's thread that allocated most of it, while the blamed line waited.
    pub waits_for: Option<String>,
    /// Most of it is the stacks of threads, which the blamed line started.
    pub thread_stacks: bool,
    /// It is unattributed because the sample is too thin to tell a line's blocks from freed memory.
    pub thin_sample: bool,
    /// Most of it was allocated on other threads than the main one.
    #[serde(skip)]
    pub on_threads: bool,
    /// Its position in [`Report::common_callers`](crate::Report::common_callers).
    pub common_caller: Option<usize>,
    /// The position of the finding whose objects have these blocks as members. This one follows it.
    pub owner: Option<usize>,
    /// Its growth and that of its members, by which it is ranked. Null if it has none.
    pub bytes_per_epoch_with_members: Option<i64>,
    /// The positions in [`Report::processes`](crate::Report::processes) where it grows, most first.
    pub processes: Vec<usize>,
    /// Its growth in each of `processes`.
    pub process_bytes_per_epoch: Vec<i64>,
    /// What to try, a sentence or two each.
    pub advice: Vec<String>,
    /// Its live bytes.
    pub curve: Vec<i64>,
}

impl Finding {
    /// Its growth, with that of its members if it has any.
    pub fn rate_with_members(&self) -> i64 {
        self.bytes_per_epoch_with_members.unwrap_or(self.bytes_per_epoch)
    }

    pub(crate) fn has_python_frames(&self) -> bool {
        self.stacks.iter().flat_map(|stack| &stack.frames).any(|frame| frame.language == Language::Python)
    }
}

leakscan_kinds::named_enum! {
    /// Which level of the job's memory a finding is about.
    #[derive(Default, Deserialize, Serialize)]
    #[serde(rename_all = "kebab-case")]
    Measure {
        /// The level where each epoch begins.
        #[default]
        Floor = "floor",
        /// The highest point inside each epoch.
        Peak = "peak",
    }
}

leakscan_kinds::named_enum! {
    /// Why the kernel charges for memory.
    #[derive(Default, Deserialize, Serialize)]
    #[serde(rename_all = "kebab-case")]
    Cause {
        /// It was allocated and not freed.
        #[default]
        Retained = "retained",
        /// It was freed, and the allocator keeps it resident.
        Fragmentation = "fragmentation",
        /// Forked processes copied pages that they shared.
        CopyOnWrite = "copy-on-write",
        /// None of those explains it.
        Unattributed = "unattributed",
    }
}

leakscan_kinds::named_enum! {
    /// A kind of memory.
    #[derive(Default, Deserialize, Serialize)]
    #[serde(rename_all = "kebab-case")]
    Memory {
        /// From `malloc` and its family.
        #[default]
        Heap = "heap",
        /// Small Python objects.
        Python = "python",
        /// Mappings and thread stacks.
        Mapping = "mapping",
        /// Page-locked by CUDA.
        Pinned = "pinned",
        /// Of any kind, from before `leakscan attach`.
        Earlier = "earlier",
    }
}

/// One call stack of a finding.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct Stack {
    /// Its growth.
    pub bytes_per_epoch: i64,
    /// Innermost first.
    pub frames: Vec<Frame>,
    /// Its kind of memory.
    pub memory: Memory,
    /// The growth in blocks.
    pub blocks_per_epoch: f64,
    /// This entry sums the finding's smaller stacks, and `frames` ends at the blamed frame.
    pub rest: bool,
    /// Its live bytes.
    pub curve: Vec<i64>,
}

/// A thread other than the main one.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct Thread {
    /// Its name.
    pub name: String,
    /// The user's line that started it, else the most telling frame of `started_by`.
    pub starter: Option<Frame>,
    /// The stack that started it, innermost first.
    pub started_by: Vec<Frame>,
}

/// What keeps a finding's blocks alive.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct Holder {
    /// Null when nothing could be shown; `note` then says why.
    #[serde(with = "leakscan_trace::named::optional")]
    pub state: Option<HolderState>,
    /// For reachable blocks, the path from a module, class or frame.
    pub path: Option<String>,
    /// The container that most of the blocks share.
    pub container: Option<Container>,
    /// The objects that are or own the blocks.
    pub object: Option<HeldObject>,
    /// For garbage, the types in the cycle.
    pub cycle: Vec<String>,
    /// The blocks that were looked for.
    pub examined: u32,
    /// Those of them that this describes.
    pub agreeing: u32,
    /// A limit on what was shown.
    pub note: Option<String>,
    /// Whether the scan for C and C++ gave it, and not that of Python's objects.
    pub native: bool,
    /// All but the path in a few words, such as `dict of 160 ndarray; gc.collect() will not help`.
    pub summary: String,
    /// When the look was, since the run began.
    pub seconds: f64,
    /// The epoch that it was in.
    pub epoch: Option<u64>,
    /// The same container, at the last look before that at which its length was different.
    pub earlier: Option<EarlierLength>,
    /// Those three in words, such as `epoch 8 of 10; its length was 80 in epoch 5`. Null if the state is.
    pub as_of: Option<String>,
    /// The line that puts this memory into the holder. Null unless the source code shows that.
    pub added_at: Option<Frame>,
    /// The line that creates the holder. Likewise.
    pub defined_at: Option<Frame>,
}

/// How long a container was at an earlier look.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct EarlierLength {
    /// Its length then.
    pub length: u64,
    /// As in [`Holder`].
    pub seconds: f64,
    /// As in [`Holder`].
    pub epoch: Option<u64>,
}
