//! When slices are cut.

use std::time::{Duration, Instant};

const SHORTEST_PERIOD: Duration = Duration::from_millis(50);
const LONGEST_PERIOD: Duration = Duration::from_secs(120);
/// The period is the run's age divided by this, so the number of slices grows with the logarithm of the age.
const AGE_DIVISOR: u32 = 64;
/// After a measurement the collector rests this many times its cost, and longer while nothing changes.
const BUSY_SHARE: u32 = 25;
const IDLE_SHARE: u32 = 250;

pub struct SliceTimer {
    started: Instant,
    last_measured: Instant,
    /// When a unit of work last ended a slice.
    last_work: Option<Instant>,
    rest: Duration,
}

impl SliceTimer {
    pub fn new(started: Instant) -> Self {
        Self { started, last_measured: started, last_work: None, rest: Duration::ZERO }
    }

    /// The trace's clock.
    pub fn now_ns(&self) -> u64 {
        self.started.elapsed().as_nanos() as u64
    }

    pub fn period(&self) -> Duration {
        (self.started.elapsed() / AGE_DIVISOR).clamp(SHORTEST_PERIOD, LONGEST_PERIOD)
    }

    /// How long until a slice is due though no marker ends it. While units of work come quickly, the timer
    /// leaves that to them, since a slice in the middle of one would hold its temporary memory.
    pub fn until_due(&self) -> Duration {
        let period = self.period();
        let for_work = self.last_work.map_or(Duration::ZERO, |last| period.saturating_sub(last.elapsed()));
        period.max(self.rest).saturating_sub(self.last_measured.elapsed()).max(for_work)
    }

    pub fn note_work(&mut self) {
        self.last_work = Some(Instant::now());
    }

    /// Whether the last measurement is so recent that another would show the same.
    pub fn just_measured(&self) -> bool {
        self.last_measured.elapsed() < Duration::from_millis(2)
    }

    pub fn can_measure(&self) -> bool {
        self.last_measured.elapsed() >= self.rest
    }

    pub fn note_measurement(&mut self, cost: Duration, idle: bool) {
        self.last_measured = Instant::now();
        self.rest = (cost * if idle { IDLE_SHARE } else { BUSY_SHARE }).min(LONGEST_PERIOD);
    }
}
