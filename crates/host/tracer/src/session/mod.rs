//! This process's part in a run: joining it, writing events, and giving up when it must.

mod environment;
mod error;
#[expect(clippy::result_large_err, reason = "there is no heap to put a refusal in")]
mod join;
#[expect(clippy::result_large_err, reason = "there is no heap to put a refusal in")]
mod launch;
mod sync_points;
mod timeout;

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8, AtomicU32, AtomicUsize};
use core::time::Duration;

pub(crate) use environment::{keeps_tracing, publish_run, variable};
use leakscan_protocol::{Channel, Event, Question, Record, RunPage, RunState, Sampling, Settings};
use leakscan_ring::Bundle;
pub use sync_points::{exiting, flush, marker};
pub(crate) use sync_points::{looked, looking, teardown};
use timeout::{BUSY_PATIENCE, PATIENCE, Stopwatch};

use crate::sys::{self, syscall};
use crate::{modules, real, state, thread};

const UNJOINED: u8 = 0;
const JOINING: u8 = 1;
const TRACING: u8 = 2;
const OFF: u8 = 3;

/// Valid when zeroed. `phase` publishes the other fields.
pub(crate) struct Session {
    phase: AtomicU8,
    pid: AtomicU32,
    waits: sync_points::Waits,
}

// A fork child inherits these, and replaces them when it joins.
static RUN: AtomicPtr<RunPage> = AtomicPtr::new(core::ptr::null_mut());
static CHANNEL: AtomicPtr<Channel> = AtomicPtr::new(core::ptr::null_mut());
static CHANNEL_BYTES: AtomicUsize = AtomicUsize::new(0);
static GAVE_UP: AtomicBool = AtomicBool::new(false);

/// The memory shared with the collector, which stays mapped for the life of the process.
#[derive(Clone, Copy)]
struct Link {
    run: &'static RunPage,
    channel: &'static Channel,
    rings: Bundle<'static>,
}

#[inline(always)]
fn link() -> Option<Link> {
    // Pairs with the store in `start`.
    if state::current().session.phase.load(Acquire) != TRACING {
        return None;
    }
    let channel = CHANNEL.load(Relaxed);
    // SAFETY: `start` mapped both before it set the phase.
    unsafe {
        let rings = Channel::rings(channel, CHANNEL_BYTES.load(Relaxed))?;
        Some(Link { run: &*RUN.load(Relaxed), channel: &*channel, rings })
    }
}

/// Whether events are being recorded. The first call finds the real functions and joins the run.
#[inline(always)]
pub fn is_tracing() -> bool {
    match state::current().session.phase.load(Acquire) {
        TRACING => true,
        UNJOINED => start(),
        _ => false,
    }
}

/// Whether this process will never record again.
pub(crate) fn is_off() -> bool {
    state::current().session.phase.load(Acquire) == OFF
}

/// The last chance to tell the user of a collector that died, before this program ends.
pub(crate) fn check_collector() {
    link().map(Link::is_served);
}

/// The run's settings, while tracing.
#[inline(always)]
pub fn settings() -> Option<&'static Settings> {
    link().map(|link| &link.run.settings)
}

/// See [`Channel::generation`].
pub(crate) fn generation() -> u32 {
    link().map_or(0, |link| link.channel.generation.load(Relaxed))
}

/// What the collector asks of this process, with `--holders`.
#[inline(always)]
pub(crate) fn question() -> Option<&'static Question> {
    link().filter(|link| link.run.settings.holders != 0).map(|link| &link.channel.question)
}

#[inline(always)]
pub(crate) fn sampling() -> Sampling {
    settings().map_or(Sampling::Exact, Settings::sampling)
}

#[cold]
fn start() -> bool {
    real::resolve();
    let session = &state::current().session;
    if thread::current().activity() != thread::Activity::Outside
        || (RUN.load(Relaxed).is_null() && !environment::is_ready())
        || session.phase.compare_exchange(UNJOINED, JOINING, Relaxed, Relaxed).is_err()
    {
        return false;
    }
    let (_errno, _muted) = (sys::KeepErrno::new(), thread::mute());
    state::isolate();
    // In any copy of a process, even a raw `clone`, the workspaces are dealt out anew.
    thread::current().workspace.set(0);
    thread::find_main_stack();
    // SAFETY: only a fork child has it, and inherited its mapping.
    let inherited = unsafe { RUN.load(Relaxed).as_ref() };
    let welcome = if GAVE_UP.load(Relaxed) { None } else { join::join(inherited) };
    let Some(welcome) = welcome else {
        stop();
        return false;
    };
    RUN.store(core::ptr::from_ref(welcome.run).cast_mut(), Relaxed);
    CHANNEL.store(welcome.channel, Relaxed);
    CHANNEL_BYTES.store(welcome.channel_bytes, Relaxed);
    session.pid.store(sys::pid(), Relaxed);
    session.waits.start();
    state::current().sampled.start(welcome.run.settings.sampling() == Sampling::Exact);
    session.phase.store(TRACING, Release);
    emit(&Event::Joined {
        own_memory: [extent(state::current()), extent(&modules::UNWINDER)].as_flattened(),
        channel: welcome.channel as u64,
        own_module: modules::own(),
    });
    true
}

fn extent<T>(value: &T) -> [u64; 2] {
    [core::ptr::from_ref(value) as u64, size_of::<T>() as u64]
}

/// Leaves the parent's ring behind and joins with a new one.
pub(crate) fn rejoin_after_fork() {
    state::wipe();
    // After a fork from a signal handler, the interrupted hook may still write to the old ring.
    if thread::current().activity() == thread::Activity::Outside && !CHANNEL.load(Relaxed).is_null() {
        // First, so that the new one fits under any limit on address space.
        let inherited = CHANNEL.swap(core::ptr::null_mut(), Relaxed);
        // SAFETY: this is the only thread, it is outside the hooks, and the phase is wiped.
        unsafe { syscall!(SYS_munmap, inherited, CHANNEL_BYTES.load(Relaxed)) };
    }
    start();
}

fn stop() {
    GAVE_UP.store(true, Relaxed);
    state::current().session.phase.store(OFF, Release);
    state::current().sampled.stop();
}

/// Writes an event, if the process is tracing. Safe in any context, and keeps `errno`.
#[inline(always)]
pub(crate) fn emit(event: &impl Record) {
    let Some(link) = link() else { return };
    match event.write(link.rings) {
        Ok(written) if written.wake_consumer => wake_collector(),
        Ok(_) => {}
        Err(_) => emit_when_there_is_room(*event),
    }
}

#[cold]
fn wake_collector() {
    if let Some(link) = link() {
        let _errno = sys::KeepErrno::new();
        link.run.wake_collector();
        link.is_served();
    }
}

#[cold]
fn emit_when_there_is_room(event: impl Record) {
    let Some(link) = link() else { return };
    let _errno = sys::KeepErrno::new();
    link.run.wake_collector();
    let (mut consumed, mut waited) = (link.rings.consumed(), Stopwatch::new());
    let (mut pulse, mut deadline) = (link.run.pulse(), PATIENCE);
    while event.write(link.rings).is_err() && link.is_served() {
        if consumed != link.rings.consumed() {
            (consumed, waited, deadline) = (link.rings.consumed(), Stopwatch::new(), PATIENCE);
        } else if pulse != link.run.pulse() {
            (pulse, deadline) = (link.run.pulse(), (waited.read() + PATIENCE).min(BUSY_PATIENCE));
        } else if waited.read() > deadline {
            let is_first = join::turn_others_away();
            return if is_first { link.give_up(b"the collector does not answer") } else { link.leave() };
        }
        let pause = if waited.total < Duration::from_millis(10) { 50_000 } else { 2_000_000 };
        let pause = libc::timespec { tv_sec: 0, tv_nsec: pause };
        // SAFETY: the kernel only reads the time.
        unsafe { syscall!(SYS_nanosleep, &raw const pause, 0) };
    }
}

impl Link {
    /// Whether the collector still reads this ring. If not, the process becomes a pass-through.
    fn is_served(self) -> bool {
        match self.run.state() {
            RunState::Recording if self.channel.rejected.load(Relaxed) == 0 => return !is_off(),
            RunState::Recording => self.give_up(b"the program overwrote leakscan's memory"),
            RunState::Closed => self.leave(),
            RunState::Failed => self.give_up(self.run.failure().as_bytes()),
            RunState::Dead => self.give_up(b"the collector was killed"),
        }
        false
    }

    /// The reason may be a scribble on the shared pages, so a collector that still reads must know.
    fn leave(self) {
        self.channel.abandoned.store(1, Relaxed);
        stop();
    }

    fn give_up(self, reason: &[u8]) {
        self.leave();
        if self.run.claim_telling() {
            sys::say(&[b"tracing stopped, and the trace is incomplete: ", reason]);
        }
    }
}
