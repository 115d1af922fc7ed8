//! The stacks of the user's threads that wait for a library's pool. They are few, so each enters the trace at once.

use leakscan_protocol::{SEGMENT_WORDS, StackId};
use leakscan_trace::NodeId;

use super::frames::Frames;
use super::generation_map::GenerationMap;
use crate::interner::Interner;

/// Where a thread's work comes from.
#[derive(Clone, Copy, Default)]
pub struct Origin {
    /// The stack that started the thread.
    pub creator: StackId,
    /// The stack that waits for it.
    pub waiter: Option<NodeId>,
}

#[derive(Default)]
pub struct Waiters(GenerationMap<StackId, Origin>);

impl Waiters {
    pub fn define(
        &mut self,
        id: StackId,
        creator: StackId,
        words: [&[u64]; 2],
        frames: &mut Frames,
        interner: &mut Interner,
    ) {
        self.0.define(id, || {
            let [native, python] = words.map(|words| define_segments(words, frames));
            Origin { creator, waiter: frames.intern_stack(native, python, interner) }
        });
    }

    /// What the `creator` of a stack's definition stands for.
    pub fn origin(&self, id: StackId) -> Origin {
        self.0.get(&id).copied().unwrap_or(Origin { creator: id, waiter: None })
    }

    pub fn next_generation(&mut self) {
        self.0.next_generation(|_| false);
    }
}

fn define_segments(words: &[u64], frames: &mut Frames) -> StackId {
    words.chunks(SEGMENT_WORDS).fold(StackId::NONE, |outer, words| {
        let id = words.iter().fold(outer, |id, word| id.extend(*word));
        frames.define_segment(id, outer, words);
        id
    })
}
