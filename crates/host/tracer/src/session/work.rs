//! Counts steps, requests and cells. All of it is safe in a signal handler, and keeps `errno`.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU64};

use leakscan_protocol::{
    CELL_SOURCE_BYTES, Event, FixedText, MAX_TEXT_BYTES, MAX_UNITS, NoticeKind, RingEvent, UNIT_BYTES,
    next_notable_count,
};

use super::{Connection, connection, emit_event, is_tracing, sync_points, wake_collector};
use crate::{sampler, state, sys};

/// A count is also written when the process's age has grown by one part in this many. That is four times
/// as often as the collector's timer ends a slice, so while work goes on, slices end between two units.
const AGE_DIVISOR: u64 = 256;
const SHORTEST_GAP_NS: u64 = 10_000_000;
const LONGEST_GAP_NS: u64 = 30_000_000_000;
/// For a cell's file name and for its id.
const CELL_NAME_BYTES: usize = 4096;

/// What the host alone knows of a unit. Racing threads may write one count too many, which does no harm.
struct UnitState {
    /// The last count that was written to the ring, and when the next is due at the latest.
    written: AtomicU64,
    next_ns: AtomicU64,
    /// The program counts this unit itself, so the hooks no longer do.
    is_explicit: AtomicBool,
    is_hooked: AtomicBool,
}

/// Valid when zeroed. It guards no data.
pub struct WorkState {
    units: [UnitState; MAX_UNITS],
    noticed_long_unit: AtomicBool,
    noticed_many_units: AtomicBool,
}

/// A unit that has just been counted.
struct Counted {
    link: Connection,
    unit: u8,
    count: u64,
    state: &'static UnitState,
}

impl Counted {
    fn as_event(&self, ticket: u32) -> Event<'static> {
        Event::Work { unit: self.unit, count: self.count, ticket }
    }

    #[inline]
    fn write_if_due(&self) {
        let now = sys::coarse_now().as_nanos() as u64;
        if self.count >= next_notable_count(self.state.written.load(Relaxed))
            || now >= self.state.next_ns.load(Relaxed)
        {
            self.write(now);
        }
    }

    /// If the ring is full, the next unit tries again.
    #[cold]
    fn write(&self, now: u64) {
        if self.as_event(0).write(self.link.rings).is_ok() {
            let gap = (sync_points::age_ns(now) / AGE_DIVISOR).clamp(SHORTEST_GAP_NS, LONGEST_GAP_NS);
            self.state.written.store(self.count, Relaxed);
            self.state.next_ns.store(now + gap, Relaxed);
            wake_collector();
        }
    }
}

#[derive(Clone, Copy)]
enum Caller {
    Program,
    /// A hook in a framework, with the number of units.
    Hook(u64),
}

#[inline]
fn count_unit(name: &[u8], caller: Caller) -> Option<Counted> {
    let (link, work) = (is_tracing().then(connection)??, &state::current().session.work);
    let name = if name.is_empty() { b"step" } else { name };
    if name.len() > UNIT_BYTES {
        notice_uncounted(link, &work.noticed_long_unit, name, b"the name of a unit may have 32 bytes.");
        return None;
    }
    let Some((unit, counter)) = link.channel.work.find_or_add(name) else {
        notice_uncounted(link, &work.noticed_many_units, name, b"a process may count 16 different units.");
        return None;
    };
    let state = work.units.get(unit)?;
    let amount = match (caller, state.is_explicit.load(Relaxed)) {
        (Caller::Hook(_), true) => return None,
        (Caller::Hook(amount), false) => {
            state.is_hooked.store(true, Relaxed);
            amount
        }
        (Caller::Program, true) => 1,
        (Caller::Program, false) => {
            // If a hook has been counting, it has already counted the unit that this call is for.
            u64::from(state.is_explicit.swap(true, Relaxed) || !state.is_hooked.load(Relaxed))
        }
    };
    let before = counter.add(amount);
    if before == 0 {
        sampler::end_start_up();
    }
    Some(Counted { link, unit: unit as u8, count: before.wrapping_add(amount), state })
}

const _: () = assert!(UNIT_BYTES == 32 && MAX_UNITS == 16, "the notices name these limits");

#[cold]
fn notice_uncounted(link: Connection, noticed: &AtomicBool, name: &[u8], reason: &[u8]) {
    if !noticed.load(Relaxed) {
        let shown = sys::whole_characters(name, 2 * UNIT_BYTES);
        let rest: &[u8] = if shown.len() < name.len() { b"..." } else { b"" };
        let text = FixedText::<256>::of(&[b"The unit \"", shown, rest, b"\" was not counted: ", reason]);
        let notice = Event::Notice { kind: NoticeKind::Information, text: text.as_bytes() };
        noticed.store(notice.write(link.rings).is_ok(), Relaxed);
    }
}

/// Counts a unit of work that is done, and never waits. An empty name means `step`.
pub fn count_work(unit: &[u8]) {
    if let Some(counted) = count_unit(unit, Caller::Program) {
        counted.write_if_due();
    }
    crate::snapshot::poll();
}

/// Counts units that a hook has seen, unless the program has begun to count that unit itself.
pub fn count_work_for_hook(unit: &[u8], amount: u64) {
    if let Some(counted) = count_unit(unit, Caller::Hook(amount)) {
        counted.write_if_due();
    }
}

/// Counts a unit, and waits as a marker does until the process has been measured and the trace written.
pub fn count_work_and_wait(unit: &[u8]) {
    let waits = &state::current().session.waits.work;
    if let Some(counted) = count_unit(unit, Caller::Program)
        && !waits.wait_if_allowed(|ticket| counted.as_event(ticket))
    {
        counted.write_if_due();
    }
}

/// Writes the counts that the ring lacks. A marker that does not wait needs them, since the counters may
/// have moved on by the time that the collector reads it.
pub(super) fn write_pending_counts() {
    let Some(link) = connection() else { return };
    let states = &state::current().session.work.units;
    for ((counter, state), unit) in link.channel.work.units.iter().zip(states).zip(0..) {
        let count = counter.count();
        if count > state.written.load(Relaxed) {
            emit_event(&Event::Work { unit, count, ticket: 0 });
            state.written.store(count, Relaxed);
        }
    }
}

/// Says that this process is one of several ranks that do each unit together.
pub fn mark_collective() {
    if let Some(link) = connection() {
        link.channel.work.is_collective.store(1, Relaxed);
    }
}

/// Records a notebook's cell. A source that is too long is cut after its last line that fits.
pub fn describe_cell(file: &[u8], number: u64, id: &[u8], source: &[u8]) {
    let mut kept = sys::whole_characters(source, CELL_SOURCE_BYTES);
    if kept.len() < source.len()
        && let Some(line_end) = kept.iter().rposition(|byte| *byte == b'\n')
    {
        kept = sys::at_most(kept, line_end + 1);
    }
    kept.chunks(MAX_TEXT_BYTES).for_each(|text| emit_event(&Event::CellSource { text }));
    let [file, id] = [file, id].map(|name| sys::whole_characters(name, CELL_NAME_BYTES));
    emit_event(&Event::Cell { number, file, id });
}
