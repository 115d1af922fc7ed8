//! The user's running threads. An entry only says where to look, so a stale or half-written one does no harm.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};

use super::PerThread;
use crate::sys::syscall;
use crate::{state, thread};

/// Further threads are not looked at.
const MAX_THREADS: usize = 256;

/// One more than the index of an entry.
#[derive(Clone, Copy, PartialEq)]
pub struct ThreadNumber(u16);

impl ThreadNumber {
    pub const NONE: Self = Self(0);
}

#[derive(Clone, Copy)]
pub struct UserThread {
    /// Where its frames end.
    pub top: u64,
    /// The kernel's number for it.
    pub id: u32,
    /// Where it keeps the address of its `PyThreadState`.
    pub python_state_at: u64,
}

/// Free while `top` is zero.
struct Entry {
    top: AtomicU64,
    id: AtomicU32,
    python_state_at: AtomicU64,
}

/// Valid when zeroed.
pub struct UserThreads {
    ever_used: AtomicUsize,
    entries: [Entry; MAX_THREADS],
}

impl UserThreads {
    fn entry(&self, number: ThreadNumber) -> Option<&Entry> {
        self.entries.get(usize::from(number.0).wrapping_sub(1))
    }

    pub fn get(&self, number: ThreadNumber) -> Option<UserThread> {
        let Entry { top, id, python_state_at } = self.entry(number)?;
        let top = Some(top.load(Relaxed)).filter(|top| *top != 0)?;
        Some(UserThread { top, id: id.load(Relaxed), python_state_at: python_state_at.load(Relaxed) })
    }

    pub fn all(&self) -> impl Iterator<Item = (ThreadNumber, UserThread)> {
        let numbers = (1..=self.ever_used.load(Relaxed) as u16).map(ThreadNumber);
        numbers.filter_map(|number| Some((number, self.get(number)?)))
    }
}

/// The calling thread's entry. A fork child has none, whatever its number says.
fn own_entry(own: &PerThread) -> Option<&'static Entry> {
    let entry = state::current().waiters.threads.entry(own.number.get());
    entry.filter(|entry| entry.top.load(Relaxed) == own.top.get())
}

/// Adds the calling thread, unless it is there.
pub fn register(own: &PerThread) {
    // SAFETY: it has no arguments.
    let id = unsafe { syscall!(SYS_gettid) } as u32;
    if own.top.get() == 0 && id == crate::sys::pid() {
        own.top.set(thread::stack_bounds(thread::current()).high);
    }
    if own.top.get() == 0 || own_entry(own).is_some() {
        return;
    }
    let threads = &state::current().waiters.threads;
    let claim = |entry: &Entry| {
        entry.top.load(Relaxed) == 0 && entry.top.compare_exchange(0, own.top.get(), Relaxed, Relaxed).is_ok()
    };
    if let Some((number, entry)) = (1..).zip(&threads.entries).find(|(_, entry)| claim(entry)) {
        entry.id.store(id, Relaxed);
        entry.python_state_at.store(own.python_state.as_ptr() as u64, Relaxed);
        threads.ever_used.fetch_max(number.into(), Relaxed);
        own.number.set(ThreadNumber(number));
    }
}

/// Removes the calling thread for good.
pub fn remove(own: &PerThread) {
    if let Some(entry) = own_entry(own) {
        entry.top.store(0, Relaxed);
    }
    own.top.set(0);
}
