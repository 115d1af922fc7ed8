//! Has a copy scan Python's objects, and decodes what it answers.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use leakscan_protocol::{HolderTexts, PackedAnswer, UNKNOWN_LENGTH};
use leakscan_trace::{Container, HeldObject, Holder};

use super::choice::ScanGroup;
use super::copies::{self, CopyProcess, Subject};
use super::look::Answer;
use crate::system::cpu_clock::cpu_time;
use crate::trace_writer::decode_text;

const MAX_NAMES: usize = 16;
/// The scan ends itself well before this, unless some extension's code never returns to it.
const MAX_CPU_TIME: Duration = Duration::from_secs(40);

pub struct PythonAnswer {
    pub answer: Answer,
    /// No Python object is known to own the blocks.
    pub may_be_native: bool,
}

/// Where the process describes its Python, or 0.
pub fn runtime_address(subject: &Subject) -> u64 {
    subject.request().runtime.load(Relaxed)
}

/// Waits for an answer for each group.
pub fn scan(copy: &CopyProcess, groups: &[ScanGroup]) -> Result<Vec<PythonAnswer>, String> {
    let (request, mut checked) = (copy.subject.request(), Instant::now());
    request.post(copy.number, groups.iter().map(ScanGroup::requested_blocks));
    loop {
        let has_ended = copy.is_stopped.load(Relaxed) || copy.handle.has_ended();
        if let Some(answers) = request.await_answers(copy.number, copies::POLL) {
            return Ok(answers.take(groups.len()).map(|packed| decode_answer(&packed)).collect());
        }
        if has_ended {
            let killed = || "the copy of the process that was being scanned crashed or was killed".to_owned();
            return Err(copy.stop_reason.get().cloned().unwrap_or_else(killed));
        }
        if checked.elapsed() > Duration::from_secs(1) {
            checked = Instant::now();
            if cpu_time(copy.handle.key.pid) > Some(MAX_CPU_TIME) {
                return Err("the look was stopped, because it took too long".into());
            }
        }
    }
}

fn decode_answer(packed: &PackedAnswer) -> PythonAnswer {
    let (texts, cycle) = HolderTexts::unpack(packed.texts.as_bytes());
    let given = |bytes: &[u8]| (!bytes.is_empty()).then(|| decode_text(bytes));
    let length = (packed.length != UNKNOWN_LENGTH).then_some(packed.length);
    let (shape, dtype) =
        (packed.dimensions.iter().take(packed.rank.into()).copied().collect(), given(texts.dtype));
    let holder = Holder {
        state: packed.state(),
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
    };
    PythonAnswer {
        answer: Answer { agreeing: packed.agreeing, holder },
        may_be_native: packed.may_be_native != 0,
    }
}
