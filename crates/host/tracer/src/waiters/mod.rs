//! Work on a library's thread pool belongs to the user's line that waits for it.
//!
//! A thread is the user's if the program or the interpreter started it, and otherwise part of the pool of the
//! library that did. When a pool's thread records memory, it looks for the user's threads that are inside a call
//! of that library. Their stack becomes part of its own stack's identity. The waiting thread does nothing.

mod look;
mod process_memory;
mod shared_looks;
mod user_threads;

use core::cell::Cell;

use leakscan_protocol::{MemoryKind, StackId};

pub use look::wait_for_looks;

use crate::modules::{self, UNWINDER};
use crate::thread::{self, ThreadState};
use crate::{python, state, sys};
use user_threads::ThreadNumber;

/// A look is paid for with this many times its cost in rest, which bounds its share of the thread's time.
const REST_FACTOR: u64 = 20;
const LEAST_COST_NS: u64 = 20_000;
/// Searches of all threads may run up this much rest, and come this often until they have.
const CREDIT_NS: u64 = 200_000_000;
const SEARCH_PERIOD_NS: u64 = 20_000;

/// Valid when zeroed.
#[repr(C)]
pub struct PerProcess {
    threads: user_threads::UserThreads,
    looks: look::Looks,
    shared: shared_looks::SharedLooks,
}

/// Valid when zeroed, as the main thread.
#[repr(C)]
pub struct PerThread {
    /// The library whose pool it is part of, or zero for a thread of the user's.
    pool: Cell<u16>,
    /// For a thread of the user's, its own number. For a pool's, that of the thread that waited last.
    number: Cell<ThreadNumber>,
    /// The one thread that it works for, if its pool is like that.
    master: Cell<ThreadNumber>,
    /// For a thread of the user's: where its frames end, and its `PyThreadState`.
    top: Cell<u64>,
    pub python_state: Cell<usize>,
    /// For a pool's thread: its last answer, when that expires, and when its searches will be paid for.
    answer: Cell<StackId>,
    next_look_ns: Cell<u64>,
    paid_until_ns: Cell<u64>,
}

impl PerThread {
    /// Makes it a thread of the user's, as the only thread of a fork child is.
    pub fn after_fork(&self) {
        self.pool.set(0);
    }
}

/// What a new thread is, as its creator tells it.
#[derive(Clone, Copy)]
pub struct Role {
    pool: u16,
    master: ThreadNumber,
}

impl Role {
    /// For a thread that the calling one starts from those modules, innermost first.
    pub fn of_new_thread(callers: impl Iterator<Item = u16>) -> Self {
        let own = &thread::current().waiters;
        if own.pool.get() == 0 {
            user_threads::register(own);
        }
        let pool = first_library(callers);
        // OpenMP gives each thread that enters a parallel region a team of its own.
        let has_teams = is_named(pool, &[b"libgomp", b"libomp", b"libiomp"]);
        let master = if own.pool.get() == 0 { own.number.get() } else { own.master.get() };
        Self { pool, master: if has_teams { master } else { ThreadNumber::NONE } }
    }

    /// For a thread whose start was not seen, from the modules of its frames, outermost first.
    pub fn of_running_thread(modules: impl Iterator<Item = u16>) -> Self {
        Self { pool: first_library(modules), master: ThreadNumber::NONE }
    }

    /// The library whose pool it is part of, or zero.
    pub fn pool(self) -> u16 {
        self.pool
    }

    /// Gives it to the calling thread, all of whose frames will be below `top`.
    pub fn assume(self, top: u64) {
        let own = &thread::current().waiters;
        own.pool.set(self.pool);
        own.master.set(self.master);
        own.answer.set(thread::current().creator.get());
        own.top.set(top);
        if self.pool == 0 {
            user_threads::register(own);
        }
    }
}

/// Called as a thread ends.
pub fn end_thread() {
    let own = &thread::current().waiters;
    if own.pool.get() == 0 {
        user_threads::remove(own);
    }
}

/// What a stack of this thread carries as its creator: the stack that started the thread, or an id for that and
/// the stack that waited for it at the last look.
#[inline(always)]
pub fn origin(thread: &ThreadState, memory: MemoryKind) -> StackId {
    let is_own = thread.waiters.pool.get() == 0 || memory == MemoryKind::ThreadStack;
    if is_own { thread.creator.get() } else { thread.waiters.answer.get() }
}

/// Looks again on a pool's thread, if it can afford to. True if [`origin`] has changed. `is_survivor` is false for a
/// block whose site is not known to keep its blocks. The thread must be muted.
#[inline(always)]
pub fn update_origin(thread: &ThreadState, memory: MemoryKind, is_survivor: bool) -> bool {
    thread.waiters.pool.get() != 0 && update_in_pool(thread, memory, is_survivor)
}

#[inline(never)]
fn update_in_pool(thread: &ThreadState, memory: MemoryKind, is_survivor: bool) -> bool {
    let (own, now_ns) = (&thread.waiters, sys::now().as_nanos() as u64);
    let (before, creator, shared) =
        (own.answer.get(), thread.creator.get(), &state::current().waiters.shared);
    let may_leak = shared.may_leak(is_survivor, now_ns);
    let is_due = match memory {
        MemoryKind::ThreadStack => return false,
        MemoryKind::Heap | MemoryKind::Python => {
            now_ns >= own.next_look_ns.get() && shared.can_afford(may_leak, now_ns)
        }
        // The other kinds are rare and large, and cost a system call anyway.
        _ => true,
    };
    // The threads of a team each serve their own master.
    let shares = own.master.get() == ThreadNumber::NONE;
    if is_due && let Some(cost_ns) = look_again(own, creator, now_ns) {
        shared.charge(may_leak, now_ns, cost_ns);
        if shares {
            shared.share_answer(creator, own.answer.get());
        }
    } else if shares && let Some(latest) = shared.latest_answer(creator) {
        own.answer.set(latest);
    }
    own.answer.get() != before
}

/// Gives what the look cost, if there was one.
#[cold]
fn look_again(own: &PerThread, creator: StackId, now_ns: u64) -> Option<u64> {
    let Some(mut look) = look::Look::begin(own.pool.get(), now_ns) else {
        own.answer.set(creator);
        return None;
    };
    let (threads, started) = (&state::current().waiters.threads, sys::thread_time());
    let is_served = threads.get(own.master.get()).is_some_and(|master| look.try_thread(master, true));
    let searches = !is_served && own.paid_until_ns.get() < now_ns + CREDIT_NS;
    if searches {
        let mut found = threads.all().filter(|(_, thread)| look.try_thread(*thread, false));
        let only = found.next().filter(|_| found.count() == 0);
        own.number.set(only.map_or(ThreadNumber::NONE, |(number, _)| number));
    } else if !is_served {
        // Without one thread to look at, the answer stands until a search can be afforded.
        look.try_thread(threads.get(own.number.get())?, false);
    }
    own.answer.set(look.define_answer(creator));
    // By the thread's own clock, or one that was preempted would keep its answer for long. A sandbox's is coarse.
    let running_ns = (sys::thread_time().saturating_sub(started).as_nanos() as u64).max(LEAST_COST_NS);
    let cost_ns = running_ns.min((sys::now().as_nanos() as u64).saturating_sub(now_ns));
    let rest_ns = REST_FACTOR * cost_ns;
    if searches {
        own.paid_until_ns.set(own.paid_until_ns.get().max(now_ns) + rest_ns);
    }
    own.next_look_ns.set(now_ns + if searches { rest_ns.min(SEARCH_PERIOD_NS) } else { rest_ns });
    Some(cost_ns)
}

/// The first module that is no runtime, or zero if that is the program or the interpreter.
fn first_library(mut modules: impl Iterator<Item = u16>) -> u16 {
    let is_library = |module: &u16| !modules::file_name(*module).is_empty() && !python::is_in_module(*module);
    modules.find(|module| !is_runtime(*module)).filter(is_library).unwrap_or(0)
}

/// Whether a module only passes on its callers' requests for threads.
fn is_runtime(module: u16) -> bool {
    module == modules::shim_index()
        || UNWINDER.module(module).is_none()
        || is_named(
            module,
            &[b"libc.so", b"libc-", b"libpthread", b"libstdc++", b"libc++", b"libboost_thread"],
        )
}

fn is_named(module: u16, starts: &[&[u8]]) -> bool {
    let name = modules::file_name(module).rsplit(|byte| *byte == b'/').next().unwrap_or_default();
    starts.iter().any(|start| name.starts_with(start))
}
