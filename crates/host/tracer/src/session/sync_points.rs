//! Events at which the host waits, so that the collector sees it as it is at that moment.

use core::sync::atomic::Ordering::{Acquire, Relaxed};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use core::time::Duration;

use leakscan_protocol::{Event, MarkerSource, futex};

use super::timeout::{PATIENCE, Stopwatch};
use super::{emit, is_tracing, link, wake_collector};
use crate::{sampler, state, sys};

/// Markers that wait whatever it costs. An epoch often has two: a hook's and a printed line's.
const FREE_MARKERS: u32 = 64;
/// Later markers wait only while waiting has taken less than one part in this many of the time.
const TIME_SHARE: u64 = 100;
const MARKER_PATIENCE: Duration = Duration::from_secs(2);
/// For a host whose exit kills the collector.
const LAST_FLUSH_PATIENCE: Duration = Duration::from_secs(30);
/// A child younger than this has no trend to protect, and exits at once.
const SHORT_LIFE: Duration = Duration::from_millis(200);
const LABEL_BYTES: usize = 256;

/// Valid when zeroed.
pub struct Waits {
    joined_ns: AtomicU64,
    tickets: AtomicU32,
    markers: AtomicU32,
    next_wait_ns: AtomicU64,
    next_wake_ns: AtomicU64,
    /// The last wait timed out, and its ticket has not been served since.
    stalled: AtomicBool,
}

impl Waits {
    pub(super) fn start(&self) {
        self.joined_ns.store(now_ns(), Relaxed);
    }
}

fn now_ns() -> u64 {
    sys::now().as_nanos() as u64
}

/// Begins an epoch.
pub fn marker(source: MarkerSource, label: &[u8]) {
    if !is_tracing() {
        return;
    }
    let (_errno, waits, now) = (sys::KeepErrno::new(), &state::current().session.waits, now_ns());
    let event = |ticket| Event::Marker { source, ticket, label: sys::at_most(label, LABEL_BYTES) };
    let earlier = waits.markers.load(Relaxed);
    waits.markers.store(earlier.saturating_add(1), Relaxed);
    if earlier == 0 {
        sampler::replenish();
    }
    if earlier < FREE_MARKERS || now >= waits.next_wait_ns.load(Relaxed) {
        meet(event, MARKER_PATIENCE);
        waits.next_wait_ns.store(now + now_ns().saturating_sub(now) * TIME_SHARE, Relaxed);
        return crate::python::after_marker();
    }
    emit(&event(0));
    // A prompt look keeps the other processes' share of the slice close to this moment.
    if now >= waits.next_wake_ns.load(Relaxed) {
        waits.next_wake_ns.store(now + 5_000_000, Relaxed);
        wake_collector();
    }
}

/// Waits until everything so far is in the file.
pub fn flush() {
    // Whoever reads the trace in parts needs the first markers of each to be exact.
    state::current().session.waits.markers.fetch_min(1, Relaxed);
    meet(|ticket| Event::Flush { ticket }, PATIENCE);
}

/// Waits for the blocks whose holders the collector wants to know.
pub fn looking() {
    meet(|ticket| Event::Looking { ticket }, MARKER_PATIENCE);
}

/// Waits until the answers have been checked, which must be before the program frees the blocks.
pub fn looked(saw_all: bool) {
    meet(|ticket| Event::Looked { saw_all, ticket }, MARKER_PATIENCE);
}

/// Says that Python is about to free its objects.
pub fn teardown() {
    meet_unless_young(|ticket| Event::Teardown { ticket });
}

/// Says that the process exits. `orderly` is false for `_exit`, whose callers are in a hurry.
pub fn exiting(code: u8, orderly: bool) {
    let pid = sys::pid();
    // A vfork child shares its parent's memory, but not its end.
    if pid != state::current().session.pid.load(Relaxed) {
        return;
    }
    let event = |ticket| Event::Exiting { code, ticket };
    match (pid, orderly) {
        (1, _) => meet(event, LAST_FLUSH_PATIENCE),
        (_, true) => meet_unless_young(event),
        (_, false) => emit(&event(0)),
    }
    super::check_collector();
}

fn meet_unless_young(event: impl Fn(u32) -> Event<'static>) {
    let waits = &state::current().session.waits;
    let age = Duration::from_nanos(now_ns().saturating_sub(waits.joined_ns.load(Relaxed)));
    let is_root = link().is_some_and(|link| link.channel.is_root.load(Relaxed) != 0);
    if !is_root && age < SHORT_LIFE && waits.markers.load(Relaxed) == 0 {
        emit(&event(0));
    } else {
        meet(event, MARKER_PATIENCE);
    }
}

/// Writes an event with a new ticket, and waits until the collector has served it.
fn meet<'a>(event: impl Fn(u32) -> Event<'a>, patience: Duration) {
    let Some(link) = link() else { return };
    let (_errno, waits) = (sys::KeepErrno::new(), &state::current().session.waits);
    let acknowledged = &link.channel.acknowledged;
    if waits.stalled.load(Relaxed) && acknowledged.load(Relaxed) < waits.tickets.load(Relaxed) {
        return emit(&event(0));
    }
    let ticket = waits.tickets.fetch_add(1, Relaxed).wrapping_add(1);
    emit(&event(ticket));
    link.run.wake_collector();
    let mut waited = Stopwatch::new();
    let stalled = loop {
        // Pairs with the collector's store, which follows its write to the file.
        let served = acknowledged.load(Acquire);
        if served >= ticket || !link.is_served() {
            break false;
        }
        if waited.read() > patience {
            break true;
        }
        futex::wait(acknowledged, served, Duration::from_millis(20));
    };
    waits.stalled.store(stalled, Relaxed);
}
