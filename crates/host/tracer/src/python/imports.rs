//! Blames the small blocks that a library allocates while it is imported on the import itself.
//!
//! Importing a framework makes millions of them, from a million stacks that never repeat. Walking and storing
//! those would cost more than all the rest of a run, and tell the user nothing that they could act on.

use core::ops::ControlFlow;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use leakscan_cpython::FrameStep;
use leakscan_protocol::{PythonWord, StackId};

use super::codes::{self, CodeKind};
use super::frames::{MAX_WORDS, watched_thread};

/// Blocks from this size up always keep their whole stack.
const SMALL_BLOCK: usize = 16 << 10;
/// A dotted name nests an import for each of its parts, with no module's code in this many links between them.
const LINKS_OF_A_NAME: usize = 16;

/// A fork child inherits it. It guards no data.
static WORK_HAS_BEGUN: AtomicBool = AtomicBool::new(false);

/// From now on all stacks are whole, since a library may run the job itself while it is imported.
pub fn keep_whole_stacks() {
    WORK_HAS_BEGUN.store(true, Relaxed);
}

/// If a block of that size is to be blamed on an import, a hash that decides the stack up to that import. The
/// thread must hold a workspace.
#[inline(always)]
pub fn import_fingerprint(size: usize) -> Option<u64> {
    if size >= SMALL_BLOCK || WORK_HAS_BEGUN.load(Relaxed) {
        return None;
    }
    let (python, thread, destroyed) = watched_thread()?;
    let (layout, thread, mut import) = (python.layout, thread?, None);
    // SAFETY: the state is this thread's, and finalization waits for the workspace.
    unsafe {
        layout.walk_frames(thread, python.api.code_type, |step| {
            let FrameStep::Frame { code, frame, .. } = step else { return ControlFlow::Continue(()) };
            match CodeKind::of_id(codes::code_id(code, layout.version.minor, true)) {
                CodeKind::Library => return ControlFlow::Continue(()),
                CodeKind::Import => import = Some(frame),
                CodeKind::Other => {}
            }
            ControlFlow::Break(())
        });
        // Reading all its callers, often hundreds, would double an import's time. Those up to an outer import
        // are enough, since they run a module's code, which runs once.
        let mut links = layout.links_from(import?).take(MAX_WORDS);
        let own = links.next()?;
        let callers = links
            .enumerate()
            .take_while(|(count, link)| *count < LINKS_OF_A_NAME || link.position != own.position);
        let start = StackId::NONE.extend(!destroyed).extend(own.frame as u64);
        Some(callers.fold(start, |hash, (_, link)| hash.extend(link.position)).0)
    }
}

/// How many of a stack's Python words, and of its native frames, lead up to its innermost import.
pub fn lengths_to_import(words: &[u64]) -> Option<(usize, usize)> {
    let is_import = |word: &u64| matches!(PythonWord::decode(*word), PythonWord::Frame { code, .. } if CodeKind::of_id(code) == CodeKind::Import);
    let outer = words.get(..=words.iter().rposition(is_import)?)?;
    let native = outer.iter().rev().find_map(|word| match PythonWord::decode(*word) {
        PythonWord::Anchor(index) => Some(index as usize + 1),
        PythonWord::Frame { .. } => None,
    });
    Some((outer.len(), native.unwrap_or(0)))
}
