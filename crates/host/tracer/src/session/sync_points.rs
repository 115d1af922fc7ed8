//! Markers, flushes and exits: the events at which the host waits, so that the collector measures it as it
//! is at that moment. Each carries a number, its ticket, which the collector acknowledges.

use core::sync::atomic::Ordering::{Acquire, Relaxed};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use core::time::Duration;

use leakscan_protocol::{EpochSource, Event, LABEL_BYTES, NoticeKind, futex};

use super::timeout::{BUSY_TIMEOUT, Stopwatch, TIMEOUT};
use super::{Connection, connection, emit_event, is_tracing, wake_collector, work};
use crate::{sampler, state, sys};

/// The first this many markers always wait. An epoch often has two: one from a hook and one from a printed
/// line.
const FREE_MARKERS: u32 = 64;
/// Later markers wait only while waiting has taken less than one part in this many of the time.
const TIME_SHARE: u64 = 100;
const MARKER_TIMEOUT: Duration = Duration::from_secs(2);
/// How long a root that started the collector waits for the trace's end, once the collector has answered.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(30);
/// A child that exits younger than this is too short-lived to show growth, so it does not wait.
const SHORT_LIFE: Duration = Duration::from_millis(200);
const LABEL_NOTICE: &[u8] = b"An epoch's label was longer than 4,096 bytes, and was cut there.";

/// Valid when zeroed.
pub struct SyncState {
    joined_ns: AtomicU64,
    tickets: AtomicU32,
    markers: WaitAllowance,
    pub(super) work: WaitAllowance,
    noticed_long_label: AtomicBool,
    next_wake_ns: AtomicU64,
    /// The last wait timed out, and its ticket has not been served since.
    stalled: AtomicBool,
}

impl SyncState {
    pub(super) fn note_join_time(&self) {
        self.joined_ns.store(now_ns(), Relaxed);
    }
}

fn now_ns() -> u64 {
    sys::now().as_nanos() as u64
}

/// How long before `now` the process joined.
pub(super) fn age_ns(now: u64) -> u64 {
    now.saturating_sub(state::current().session.waits.joined_ns.load(Relaxed))
}

/// Limits how much of its time a host spends waiting at events that it may give at any rate. Valid when
/// zeroed.
pub(super) struct WaitAllowance {
    events: AtomicU32,
    next_wait_ns: AtomicU64,
}

impl WaitAllowance {
    /// Writes the event and waits for the collector, or does neither and returns false.
    pub(super) fn wait_if_allowed<'a>(&self, event: impl Fn(u32) -> Event<'a>) -> bool {
        let (earlier, now) = (self.events.load(Relaxed), now_ns());
        self.events.store(earlier.saturating_add(1), Relaxed);
        let is_allowed = earlier < FREE_MARKERS || now >= self.next_wait_ns.load(Relaxed);
        if is_allowed {
            emit_and_wait(event, MARKER_TIMEOUT);
            self.next_wait_ns.store(now + now_ns().saturating_sub(now) * TIME_SHARE, Relaxed);
        }
        is_allowed
    }
}

/// Begins an epoch.
pub fn emit_marker(source: EpochSource, label: &[u8]) {
    if !is_tracing() {
        return;
    }
    let (_errno, waits) = (sys::KeepErrno::new(), &state::current().session.waits);
    if label.len() > LABEL_BYTES && !waits.noticed_long_label.swap(true, Relaxed) {
        emit_event(&Event::Notice { kind: NoticeKind::Information, text: LABEL_NOTICE });
    }
    let event = |ticket| Event::Marker { source, ticket, label: sys::whole_characters(label, LABEL_BYTES) };
    if waits.markers.events.load(Relaxed) == 0 {
        sampler::end_start_up();
    }
    if waits.markers.wait_if_allowed(event) {
        return crate::snapshot::after_marker();
    }
    crate::snapshot::poll();
    work::write_pending_counts();
    emit_event(&event(0));
    let now = now_ns();
    // Waking the collector now makes it measure the other processes close to this moment.
    if now >= waits.next_wake_ns.load(Relaxed) {
        waits.next_wake_ns.store(now + 5_000_000, Relaxed);
        wake_collector();
    }
}

/// Waits until everything so far is in the file.
pub fn flush_trace() {
    // A caller that flushes, such as the pytest plugin, judges each part of the trace on its own. So the
    // first markers of each part wait again, as those of a new run do.
    state::current().session.waits.markers.events.fetch_min(1, Relaxed);
    emit_and_wait(|ticket| Event::Flush { ticket }, TIMEOUT);
}

/// Says that Python is about to free its objects.
pub fn report_teardown() {
    emit_and_wait_unless_short_lived(|ticket| Event::Teardown { ticket });
}

/// Reports that the process exits. `orderly` is false for `_exit`, which does not wait for the collector
/// unless the process started it.
pub fn report_exit(code: u8, orderly: bool) {
    let pid = sys::pid();
    // A vfork child shares its parent's memory, so its exit must not be reported as the parent's.
    if pid != state::current().session.pid.load(Relaxed) {
        return;
    }
    let event = |ticket| Event::Exiting { code, ticket };
    let Some(link) = connection() else { return };
    if link.channel.awaits_close.load(Relaxed) != 0 {
        emit_and_await_close(link, event);
    } else if orderly {
        emit_and_wait_unless_short_lived(event);
    } else {
        emit_event(&event(0));
    }
    link.check_collector_alive();
}

/// Writes the root's last event and, if the collector answers it, waits for the trace's end.
fn emit_and_await_close(link: Connection, event: impl Fn(u32) -> Event<'static>) {
    let earlier = state::current().session.waits.tickets.load(Relaxed);
    // Only for PID 1 is it certain that giving up would cut the trace.
    emit_and_wait(event, if sys::pid() == 1 { BUSY_TIMEOUT } else { TIMEOUT });
    if link.channel.acknowledged.load(Relaxed) > earlier {
        let (_errno, mut waited) = (sys::KeepErrno::new(), Stopwatch::new());
        while !link.run.await_finish(Duration::from_millis(20)) && waited.read_elapsed() < CLOSE_TIMEOUT {}
    }
}

fn emit_and_wait_unless_short_lived(event: impl Fn(u32) -> Event<'static>) {
    let waits = &state::current().session.waits;
    let age = Duration::from_nanos(age_ns(now_ns()));
    let is_root = connection().is_some_and(|link| link.channel.is_root.load(Relaxed) != 0);
    if !is_root && age < SHORT_LIFE && waits.markers.events.load(Relaxed) == 0 {
        emit_event(&event(0));
    } else {
        emit_and_wait(event, MARKER_TIMEOUT);
    }
}

/// Writes an event with a new ticket, and waits until the collector has served it.
fn emit_and_wait<'a>(event: impl Fn(u32) -> Event<'a>, timeout: Duration) {
    let Some(link) = connection() else { return };
    let (_errno, waits) = (sys::KeepErrno::new(), &state::current().session.waits);
    let acknowledged = &link.channel.acknowledged;
    if waits.stalled.load(Relaxed) && acknowledged.load(Relaxed) < waits.tickets.load(Relaxed) {
        return emit_event(&event(0));
    }
    let ticket = waits.tickets.fetch_add(1, Relaxed).wrapping_add(1);
    emit_event(&event(ticket));
    link.run.wake_collector();
    let mut waited = Stopwatch::new();
    let stalled = loop {
        // Pairs with the collector's store, which follows its write to the file.
        let served = acknowledged.load(Acquire);
        if served >= ticket || !link.check_collector_alive() {
            break false;
        }
        if waited.read_elapsed() > timeout {
            break true;
        }
        futex::wait(acknowledged, served, Duration::from_millis(20));
    };
    waits.stalled.store(stalled, Relaxed);
}
