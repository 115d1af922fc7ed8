//! This process's part in a run: joining it, writing events, and giving up when it must.

#[expect(clippy::result_large_err, reason = "there is no heap to put the error in")]
mod attached;
mod environment;
mod error;
mod full_ring;
#[expect(clippy::result_large_err, reason = "there is no heap to put the error in")]
mod join;
#[expect(clippy::result_large_err, reason = "there is no heap to put the error in")]
mod launch;
mod socket;
mod sync_points;
mod timeout;
mod work;

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8, AtomicU32, AtomicUsize};

pub(crate) use attached::{is_collector_recording, join_attached, leave_attached};
pub(crate) use environment::{keeps_tracing, publish_run, variable};
pub(crate) use error::{JoinError, join_error};
use leakscan_protocol::{Channel, Event, HolderRequest, RingEvent, RunPage, RunState, Sampling, Settings};
use leakscan_ring::RingSet;
pub(crate) use sync_points::report_teardown;
pub use sync_points::{emit_marker, flush_trace, report_exit};
pub use work::count_work;
pub(crate) use work::{count_work_and_wait, count_work_for_hook, describe_cell, mark_collective};

use crate::sys::{self, syscall};
use crate::{arch, modules, real, state, thread};

const UNJOINED: u8 = 0;
const JOINING: u8 = 1;
const TRACING: u8 = 2;
const OFF: u8 = 3;

/// Valid when zeroed. `phase` publishes the other fields.
pub(crate) struct Session {
    phase: AtomicU8,
    pid: AtomicU32,
    waiting_for_room: AtomicU32,
    waits: sync_points::SyncState,
    work: work::WorkState,
}

impl Session {
    /// Forgets the tickets and counts of a run that is over.
    pub fn forget_run(&self) {
        // SAFETY: both hold only atomics, and are valid when zeroed.
        unsafe {
            state::zero(&self.waits);
            state::zero(&self.work);
        }
    }
}

// A fork child inherits these, and replaces them when it joins.
static RUN: AtomicPtr<RunPage> = AtomicPtr::new(core::ptr::null_mut());
static CHANNEL: AtomicPtr<Channel> = AtomicPtr::new(core::ptr::null_mut());
static CHANNEL_BYTES: AtomicUsize = AtomicUsize::new(0);
static GAVE_UP: AtomicBool = AtomicBool::new(false);

/// The memory shared with the collector, which stays mapped for the life of the process.
#[derive(Clone, Copy)]
struct Connection {
    run: &'static RunPage,
    channel: &'static Channel,
    rings: RingSet<'static>,
}

/// That memory's first pages, while tracing.
#[inline(always)]
fn shared_pages() -> Option<(&'static RunPage, &'static Channel)> {
    // Pairs with the store in `begin_tracing`.
    (state::current().session.phase.load(Acquire) == TRACING).then_some(())?;
    // SAFETY: the statics are atomic words, and both were mapped before the phase was set.
    unsafe {
        let (run, channel) = (arch::load_static_word!(RUN), arch::load_static_word!(CHANNEL));
        (run as *const RunPage).as_ref().zip((channel as *const Channel).as_ref())
    }
}

#[inline(always)]
fn connection() -> Option<Connection> {
    let (run, channel) = shared_pages()?;
    // The rings lie beyond what the reference covers.
    let mapping = core::ptr::with_exposed_provenance(core::ptr::from_ref(channel).addr());
    // SAFETY: the static is an atomic word, and says how much is mapped there.
    let rings = unsafe { Channel::rings(mapping, arch::load_static_word!(CHANNEL_BYTES))? };
    Some(Connection { run, channel, rings })
}

/// Whether events are being recorded. The first call finds the real functions and joins the run.
#[inline(always)]
pub fn is_tracing() -> bool {
    match state::current().session.phase.load(Acquire) {
        TRACING => true,
        UNJOINED => start_session(),
        _ => false,
    }
}

/// Whether this process has stopped recording. Only an attach can make it begin again.
pub(crate) fn is_off() -> bool {
    state::current().session.phase.load(Acquire) == OFF
}

/// Tells the user if the collector has died. Called when this program is about to exit or `exec`.
pub(crate) fn check_collector() {
    connection().map(Connection::check_collector_alive);
}

/// The run's settings, while tracing.
#[inline(always)]
pub fn settings() -> Option<&'static Settings> {
    shared_pages().map(|(run, _)| &run.settings)
}

/// See [`Channel::generation`].
pub(crate) fn collector_generation() -> u32 {
    connection().map_or(0, |link| link.channel.generation.load(Relaxed))
}

/// What the collector asks of this process, and the page that tells whether it is still there.
#[inline(always)]
pub(crate) fn holder_request() -> Option<(&'static HolderRequest, &'static RunPage)> {
    shared_pages().map(|(run, channel)| (&channel.holder_request, run))
}

/// Whether the caller is a `vfork` child, which shares this state with its parent.
pub(crate) fn is_vfork_child() -> bool {
    sys::pid() != state::current().session.pid.load(Relaxed)
}

#[inline(always)]
pub(crate) fn sampling() -> Sampling {
    settings().map_or(Sampling::Exact, Settings::sampling)
}

#[cold]
#[inline(never)]
fn start_session() -> bool {
    real::resolve_functions();
    let session = &state::current().session;
    if thread::current().activity() != thread::HookState::Outside
        || (RUN.load(Relaxed).is_null() && !environment::is_ready())
        || session.phase.compare_exchange(UNJOINED, JOINING, Relaxed, Relaxed).is_err()
    {
        return false;
    }
    let (_errno, _muted) = (sys::KeepErrno::new(), thread::mute_recording());
    state::wipe_on_fork();
    // The workspaces are zeroed in any copy of a process, even one from a raw `clone`, so the thread must
    // claim one anew.
    thread::current().workspace.set(0);
    thread::find_main_stack();
    // SAFETY: only a fork child has it, and inherited its mapping.
    let inherited = unsafe { RUN.load(Relaxed).as_ref() };
    let shared = if GAVE_UP.load(Relaxed) { None } else { join::join_run(inherited) };
    let Some(shared) = shared else {
        stop_session();
        return false;
    };
    begin_tracing(&shared);
    true
}

fn begin_tracing(shared: &join::SharedMemory) {
    let session = &state::current().session;
    RUN.store(core::ptr::from_ref(shared.run).cast_mut(), Relaxed);
    CHANNEL.store(shared.channel, Relaxed);
    CHANNEL_BYTES.store(shared.channel_bytes, Relaxed);
    session.pid.store(sys::pid(), Relaxed);
    session.waits.note_join_time();
    state::current().sampled.start_tracking(shared.run.settings.sampling() == Sampling::Exact);
    session.phase.store(TRACING, Release);
    emit_event(&Event::Joined {
        own_memory: [address_and_size(state::current()), address_and_size(&modules::UNWINDER)].as_flattened(),
        channel: shared.channel as u64,
        own_module: modules::shim_index(),
    });
    crate::python::announce_runtime();
}

fn address_and_size<T>(value: &T) -> [u64; 2] {
    [core::ptr::from_ref(value) as u64, size_of::<T>() as u64]
}

/// Leaves the parent's ring behind and joins with a new one.
pub(crate) fn rejoin_after_fork() {
    state::wipe_now();
    // After a fork from a signal handler, the interrupted hook may still write to the old ring.
    if thread::current().activity() == thread::HookState::Outside && !CHANNEL.load(Relaxed).is_null() {
        // The old ring is unmapped first, so that the new one fits under any limit on address space.
        let inherited = CHANNEL.swap(core::ptr::null_mut(), Relaxed);
        // SAFETY: this is the only thread, it is outside the hooks, and the phase is wiped.
        unsafe { syscall!(SYS_munmap, inherited, CHANNEL_BYTES.load(Relaxed)) };
    }
    start_session();
}

pub(crate) fn stop_session() {
    GAVE_UP.store(true, Relaxed);
    state::current().session.phase.store(OFF, Release);
    state::current().sampled.stop_tracking();
}

/// Writes an event, if the process is tracing. Safe in any context, and keeps `errno`.
#[inline(always)]
pub(crate) fn emit_event(event: &impl RingEvent) {
    let Some(link) = connection() else { return };
    match event.write(link.rings) {
        Ok(written) if written.wake_consumer => wake_collector(),
        Ok(_) => {}
        Err(_) => full_ring::emit_when_there_is_room(*event),
    }
}

#[cold]
fn wake_collector() {
    if let Some(link) = connection() {
        let _errno = sys::KeepErrno::new();
        link.run.wake_collector();
        link.check_collector_alive();
    }
}

impl Connection {
    /// Whether the collector still reads this ring. If not, the process becomes a pass-through.
    fn check_collector_alive(self) -> bool {
        match self.run.state() {
            RunState::Recording if self.channel.rejected.load(Relaxed) == 0 => return !is_off(),
            RunState::Recording => self.give_up(b"the program overwrote leakscan's memory"),
            RunState::Closed => self.abandon_ring(),
            RunState::Failed => self.give_up(self.run.failure().as_bytes()),
            RunState::Dead => self.give_up(b"the collector was killed"),
        }
        false
    }

    /// Stops tracing, and flags the channel. The cause may be a stray write by the host to the shared
    /// pages, in which case the collector is still alive and must learn that events are missing.
    fn abandon_ring(self) {
        self.channel.abandoned.store(1, Relaxed);
        stop_session();
    }

    fn give_up(self, reason: &[u8]) {
        self.abandon_ring();
        // Whoever attached is not watching the job's output, and is told by `leakscan attach`.
        if !crate::attach::is_loaded_late() && self.run.claim_warning() {
            sys::print_warning(&[b"tracing stopped, and the trace is incomplete: ", reason]);
        }
    }
}
