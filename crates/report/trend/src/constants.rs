//! Every number that the verdict depends on.

const MIB: f64 = (1 << 20) as f64;

// What counts as evidence.

/// The fewest steps that show anything, be it a rise, a level or a rise that recurs.
pub const MIN_STEPS: usize = 3;
/// A rise is growth when noise alone would give it less often than this. It is small because a job
/// has many lines to test.
pub const CHANCE_OF_GROWTH: f64 = 0.0005;
/// A rise stands in the way of `stable` when noise alone would give it less often than this. The same
/// chance at each end makes the 95% intervals.
pub const CHANCE_OF_DOUBT: f64 = 0.025;
/// Points lie on a rising line when independent ones would come as close to it less often than this.
pub const CHANCE_OF_LINE: f64 = 0.005;
/// Steps within this factor of each other in size may belong to one phase.
pub const COMPARABLE: f64 = 5.0;
/// Segments whose slopes differ by less than this part have the same rate.
pub const SAME_RATE: f64 = 0.25;
/// A rise is slowing down when each part of it has less than this part of the rate before.
pub const SLOWING: f64 = 2.0 / 3.0;
/// A rise has ended once the level after it has lasted this part of the rise's own length. It still
/// goes on while the level has lasted half of that or less.
pub const REST_AFTER_RISE: f64 = 1.0 / 3.0;
/// A rise that recurs has ended once the level after it has lasted this many of its longest pauses.
/// It still goes on while the level has lasted half of that or less.
pub const REST_AFTER_PAUSES: f64 = 3.0;
/// Where nothing marks the work, a rise that ends with its own loop is start-up only if the work after
/// it lasts this many times as long. It is growth if it lasted this many times as long as that work.
pub const WORK_AFTER_START_UP: f64 = 2.0;

// What matters.

/// Growth is minor if it would add less than this in a long run, whatever else the job holds.
pub const MINOR_BYTES: f64 = 50.0 * MIB;
/// A long run has this many epochs or notebook cells,
pub const LONG_RUN_EPOCHS: f64 = 1_000.0;
/// or this many steps or requests,
pub const LONG_RUN_STEPS: f64 = 100_000.0;
/// or lasts this long,
pub const LONG_RUN_SECONDS: f64 = 86_400.0;
/// and is at least this many times as long as the run that was seen.
pub const LONG_RUN_FACTOR: f64 = 10.0;
/// Libraries settle in by about this much, so a smaller rise is extrapolated only if every epoch shows it.
pub const SMALL_BYTES: f64 = MIB;
/// The kernel's figures move by this much for no reason of the job's: one huge page.
pub const PAGE_NOISE_BYTES: f64 = 2.0 * MIB;
/// A single rise, which shows no trend, matters from this part of the job's memory on,
pub const LARGE_PART: f64 = 0.1;
/// and from this size on in a job of any size.
pub const LARGE_BYTES: f64 = 64.0 * MIB;

// What work is, where nothing marks it.

/// A job is idle while it uses less than this part of one core,
pub const IDLE_CPU: f64 = 0.03;
/// and allocates fewer bytes than this in a second.
pub const IDLE_BYTES_PER_SECOND: f64 = MIB / 4.0;
