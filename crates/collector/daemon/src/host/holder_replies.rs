//! Decodes what a host answers when it is asked who holds some blocks.

use foldhash::HashMap;
use leakscan_protocol::{self as protocol, Event, HolderTexts, UNKNOWN_LENGTH};
use leakscan_trace::{Container, HeldObject, Holder, HolderState};

use crate::trace_writer::decode_text;

const MAX_NAMES: usize = 16;

/// What a host has said since it was last asked.
#[derive(Default)]
pub struct Replies {
    /// By group: a bit for each block that the answer describes, and the answer.
    pub answers: HashMap<u32, (u8, Holder)>,
    /// Once the scan is over, whether it saw all objects.
    pub ended: Option<bool>,
}

impl Replies {
    pub fn add(&mut self, event: Event) {
        match event {
            Event::Holder { group, state, agreeing, length, shape, texts }
                if (group as usize) < protocol::MAX_GROUPS =>
            {
                self.answers.insert(group, (agreeing, decode_holder(state, length, shape, texts)));
            }
            Event::ScanFinished { saw_all, .. } => self.ended = Some(saw_all),
            _ => {}
        }
    }
}

fn decode_holder(state: Option<HolderState>, length: u64, shape: &[u64], texts: &[u8]) -> Holder {
    let (texts, cycle) = HolderTexts::unpack(texts);
    let given = |bytes: &[u8]| (!bytes.is_empty()).then(|| decode_text(bytes));
    let length = (length != UNKNOWN_LENGTH).then_some(length);
    let (shape, dtype) = (shape.iter().take(MAX_NAMES).copied().collect(), given(texts.dtype));
    Holder {
        state,
        path: given(texts.path),
        container: given(texts.container).map(|type_name| Container { type_name, length }),
        object: given(texts.object).map(|type_name| HeldObject {
            type_name,
            shape: dtype.is_some().then_some(shape),
            dtype,
        }),
        cycle: cycle.take(MAX_NAMES).map(decode_text).collect(),
        note: given(texts.note),
        ..Holder::default()
    }
}
