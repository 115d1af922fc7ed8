//! The lines that threads have begun to print.
//!
//! They are not in thread-local storage, which lies in the stack of every thread, whether it prints or not.

use core::cell::UnsafeCell;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use leakscan_printed_epochs::LineBuffer;

use crate::state;
use crate::thread::ThreadState;

const SLOTS: usize = 128;
/// Set in a slot's owner while it prints.
const PRINTING: usize = 1;

/// Those of standard output and error: as libc gets them, and as Python's streams do.
pub type Lines = [[LineBuffer; 2]; 2];

/// Valid when zeroed.
pub struct LinePool {
    /// Where the next search for a slot begins. It guards no data.
    next: AtomicUsize,
    slots: [LineSlot; SLOTS],
}

struct LineSlot {
    /// The address of the state of the thread that printed last.
    owner: AtomicUsize,
    lines: UnsafeCell<Lines>,
}

// SAFETY: only the thread that set `PRINTING` uses the lines.
unsafe impl Sync for LineSlot {}

impl LineSlot {
    /// Takes the slot if it still has that owner. Pairs with the stores that end a use.
    fn try_take(&self, owner: usize, thread: usize) -> bool {
        self.owner.compare_exchange(owner, thread | PRINTING, Acquire, Relaxed).is_ok()
    }
}

/// Calls `print` with the thread's lines, unless every slot is in use at this instant.
///
/// # Safety
/// The thread is muted, and was outside the hooks before that.
#[inline(always)]
pub unsafe fn with_own_lines<T>(thread: &ThreadState, print: impl FnOnce(&mut Lines) -> T) -> Option<T> {
    let own = core::ptr::from_ref(thread) as usize;
    let last = state::current().lines.slots.get(usize::from(thread.line_slot.get()).wrapping_sub(1));
    // It is still marked as printing if a `longjmp` left the last call.
    let is_kept = |slot: &&LineSlot| slot.try_take(own, own) || slot.owner.load(Relaxed) == own | PRINTING;
    let slot = last.filter(is_kept).or_else(|| take_another(thread, own))?;
    // SAFETY: this thread set `PRINTING`, and a signal handler that prints finds it muted.
    let result = print(unsafe { &mut *slot.lines.get() });
    slot.owner.store(own, Release);
    Some(result)
}

/// Threads do not give slots back when they end. So this takes one whose owner is between two lines and
/// loses nothing, and in a second round any that is not in use.
#[cold]
fn take_another(thread: &ThreadState, own: usize) -> Option<&'static LineSlot> {
    let pool = &state::current().lines;
    let first = pool.next.fetch_add(1, Relaxed) % SLOTS;
    (0..2 * SLOTS).find_map(|attempt| {
        let index = (first + attempt) % SLOTS;
        let slot = &pool.slots[index];
        let owner = slot.owner.load(Relaxed) & !PRINTING;
        if !slot.try_take(owner, own) {
            return None;
        }
        // SAFETY: this thread set `PRINTING`.
        let lines = unsafe { &mut *slot.lines.get() }.as_flattened_mut();
        if attempt < SLOTS && lines.iter().any(LineBuffer::is_unfinished) {
            slot.owner.store(owner, Release);
            return None;
        }
        lines.iter_mut().for_each(LineBuffer::clear);
        thread.line_slot.set(index as u8 + 1);
        Some(slot)
    })
}
