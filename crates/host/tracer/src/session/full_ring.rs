//! Waits for room in a ring that is full.

use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;

use leakscan_protocol::RingEvent;

use super::timeout::{BUSY_TIMEOUT, Stopwatch, TIMEOUT};
use super::{Connection, connection, join};
use crate::state;
use crate::sys::{self, syscall};

#[cold]
pub(super) fn emit_when_there_is_room(event: impl RingEvent) {
    let Some(link) = connection() else { return };
    let _errno = sys::KeepErrno::new();
    link.run.wake_collector();
    let waiting = &state::current().session.waiting_for_room;
    waiting.fetch_add(1, Relaxed);
    retry_until_written(link, event);
    // A signal handler may have forked meanwhile, which zeroes the child's count.
    _ = waiting.fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1));
}

fn retry_until_written(link: Connection, event: impl RingEvent) {
    let (mut consumed, mut waited) = (link.rings.consumed(), Stopwatch::new());
    let (mut heartbeat, mut deadline) = (link.run.heartbeat(), TIMEOUT);
    while event.write(link.rings).is_err() && link.check_collector_alive() {
        if consumed != link.rings.consumed() {
            (consumed, waited, deadline) = (link.rings.consumed(), Stopwatch::new(), TIMEOUT);
        } else if heartbeat != link.run.heartbeat() {
            (heartbeat, deadline) =
                (link.run.heartbeat(), (waited.read_elapsed() + TIMEOUT).min(BUSY_TIMEOUT));
        } else if waited.read_elapsed() > deadline {
            let is_first = join::fill_listener_backlog();
            return if is_first {
                link.give_up(b"the collector does not answer")
            } else {
                link.abandon_ring()
            };
        }
        sleep_before_retry(waited.total);
    }
}

/// The waiting threads together try as often as one would alone. Otherwise hundreds of them take the cores
/// from the collector, and from a writer that was preempted within the record that the collector waits for.
fn sleep_before_retry(stalled_for: Duration) {
    let alone = Duration::from_micros(if stalled_for < Duration::from_millis(10) { 50 } else { 2000 });
    let threads = state::current().session.waiting_for_room.load(Relaxed).max(1);
    let pause = alone.saturating_mul(threads).min(Stopwatch::LONGEST_STEP / 2);
    let pause = libc::timespec { tv_sec: 0, tv_nsec: pause.subsec_nanos().into() };
    // SAFETY: the kernel only reads the time.
    unsafe { syscall!(SYS_nanosleep, &raw const pause, 0) };
}
