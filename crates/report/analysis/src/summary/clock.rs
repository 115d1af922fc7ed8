//! Chooses what an epoch is for one trace.

use leakscan_trend::constants::MIN_STEPS;
use leakscan_trend::{Series, Trend, judge, judge_tops};

use super::extent::Extent;
use super::markers::Markers;
use super::overview::{Level, Overview};
use super::work::JobWork;
use super::{seconds, windows};
use crate::span::large_rise;
use crate::{AnalysisError, EpochSource, Named, Notice, NoticeKind, Options, RecordedSource, RunPoint};

/// Where an epoch begins.
#[derive(Clone, Debug, Default)]
pub struct Boundary {
    pub epoch: u64,
    /// `epoch`, and for a window the part of it that had passed.
    pub position: f64,
    pub seconds: f64,
    pub label: Option<String>,
    /// The units of work done by then.
    pub work: u64,
    /// The highest that the job came since the boundary before.
    pub peak: Level,
    /// The live bytes at that peak, beyond those at this boundary.
    pub above_floor: f64,
}

/// What the rows of a timeline are spaced by, best first.
#[derive(Clone, Copy, Debug, Default, Eq, Ord, PartialEq, PartialOrd)]
pub enum Basis {
    Markers(EpochSource),
    Work,
    #[default]
    Time,
}

/// A kind of work that was counted.
#[derive(Clone, Debug)]
pub struct WorkUnit {
    pub name: String,
    pub count: u64,
    /// All ranks do each one together, so their counts do not add up.
    pub is_collective: bool,
}

/// The rows of a timeline.
#[derive(Clone, Debug, Default)]
pub struct Grid {
    pub basis: Basis,
    pub count: u64,
    pub recorded: Vec<RecordedSource>,
    pub unit: Option<WorkUnit>,
    /// The time of the first marker or unit of work, after which nothing is start-up.
    pub work_began: Option<f64>,
    pub rows: Vec<Boundary>,
}

impl Grid {
    pub fn source(&self) -> EpochSource {
        if let Basis::Markers(source) = self.basis { source } else { EpochSource::Time }
    }

    /// The fewest rows to judge. Windows cut through a job's work, so it takes more of them.
    pub fn rows_needed(&self) -> usize {
        match self.basis {
            Basis::Markers(_) => MIN_STEPS + 1,
            Basis::Work => MIN_STEPS + 2,
            Basis::Time => 2 * (MIN_STEPS + 1),
        }
    }

    pub fn shows_a_trend(&self) -> bool {
        self.rows.len() >= self.rows_needed()
    }

    /// Whether its peaks grow, from any of the rows at which a judgement may begin.
    pub fn peak_grows(&self) -> bool {
        let (epochs, bytes): (Vec<_>, Vec<_>) =
            self.rows.iter().map(|row| (row.position, row.above_floor)).unzip();
        let series = Series { epochs: &epochs, bytes: &bytes, variance: &vec![0.0; bytes.len()] };
        [1, 2, bytes.len() / 2].into_iter().any(|first| judge_tops(series, first).grows())
    }

    /// The trend of one figure at each row, after the first.
    fn trend_of(&self, bytes: &[f64]) -> Trend {
        let epochs: Vec<f64> = self.rows.iter().map(|row| row.position).collect();
        judge(Series { epochs: &epochs, bytes, variance: &vec![0.0; bytes.len()] }, 1)
    }
}

/// A grid, and where its rows lie for each process. Ranks do not reach an epoch at the same moment.
pub struct Clock {
    pub grid: Grid,
    /// Lists of the last slice before each row. The first is for processes that mark no epochs.
    pub boundaries: Vec<Vec<usize>>,
    /// By process image, its list in `boundaries`. Empty if all use the first.
    pub follows: Vec<usize>,
    pub notice: Option<Notice>,
}

impl Clock {
    pub fn boundaries(&self, image: usize) -> &[usize] {
        &self.boundaries[self.follows.get(image).copied().unwrap_or(0)]
    }

    /// The clock for the part of the run that the options ask for, and that part.
    pub fn choose(overview: &Overview, options: &Options) -> Result<(Self, Extent), AnalysisError> {
        let whole = Extent::of_job(overview);
        let mut clock = Self::choose_within(overview, whole, options)?;
        if options.from.or(options.to).is_none() {
            return Ok((clock, whole));
        }
        let extent = clock.extent_between(overview, whole, options)?;
        // Epochs are numbered by this clock, while windows may be laid afresh between two times.
        if [options.from, options.to].iter().any(|point| matches!(point, Some(RunPoint::Epoch(_)))) {
            clock.keep_rows_within(extent);
            return Ok((clock, extent));
        }
        Ok((Self::choose_within(overview, extent, options)?, extent))
    }

    fn extent_between(
        &self,
        overview: &Overview,
        whole: Extent,
        options: &Options,
    ) -> Result<Extent, AnalysisError> {
        let (slices, rows) = (&overview.trace.slices, &self.grid.rows);
        let start_of =
            |epoch: u64| self.boundaries[0].get(rows.partition_point(|row| row.epoch < epoch)).copied();
        let first = options.from.map_or(Some(0), |point| match point {
            RunPoint::Epoch(epoch) => start_of(epoch),
            RunPoint::Seconds(time) => Some(slices.partition_point(|slice| seconds(slice.time_ns) < time)),
        });
        let last = options.to.map_or(Some(whole.last), |point| match point {
            RunPoint::Epoch(epoch) => start_of(epoch.saturating_add(1)).or(Some(whole.last)),
            RunPoint::Seconds(time) => {
                slices.partition_point(|slice| seconds(slice.time_ns) <= time).checked_sub(1)
            }
        });
        match (first, last) {
            (Some(first), Some(last)) if first < last.min(whole.last) => Ok(whole.narrowed(first, last)),
            _ => Err(AnalysisError::EmptyRange {
                epochs: self.grid.count,
                seconds: seconds(overview.time_ns(whole.last)),
            }),
        }
    }

    fn keep_rows_within(&mut self, extent: Extent) {
        let end = self.boundaries[0].partition_point(|&slice| slice <= extent.last);
        let start = self.boundaries[0].partition_point(|&slice| slice < extent.first).min(end);
        self.grid.rows = self.grid.rows[start..end].to_vec();
        self.boundaries.iter_mut().for_each(|slices| *slices = slices[start..end].to_vec());
    }

    fn choose_within(overview: &Overview, extent: Extent, options: &Options) -> Result<Self, AnalysisError> {
        let trace = overview.trace;
        let mut marked: Vec<Self> =
            Markers::by_source(trace).iter().map(|markers| markers.clock(trace)).collect();
        let units = JobWork::by_unit(trace);
        let first_signs = marked.iter().flat_map(|clock| clock.boundaries[0].first().copied());
        let work_began = first_signs.chain(units.iter().map(|work| work.advances[0].0)).min();
        marked.iter_mut().for_each(|clock| clock.keep_rows_within(extent));
        let recorded: Vec<RecordedSource> = marked
            .iter()
            .map(|clock| RecordedSource { source: clock.grid.source(), count: clock.grid.count })
            .collect();

        let mut by_work = units.iter().map(|work| (work, windows::by_work(overview, extent, work)));
        let (work, by_work) = by_work.find(|(_, clock)| clock.grid.shows_a_trend()).unzip();
        // Workers that share out the work each mark their own part of it, and not epochs of the job.
        let is_shared_out = work.is_some_and(|work| work.unit.name == "request");
        let mut chosen = match options.epochs {
            None if is_shared_out => {
                marked.retain(|clock| clock.boundaries.len() == 1);
                best(marked, by_work, overview, extent)
            }
            None => best(marked, by_work, overview, extent),
            Some(EpochSource::Time) => windows::by_time(overview, extent),
            Some(wanted) => {
                marked.into_iter().find(|clock| clock.grid.source() == wanted).ok_or_else(|| {
                    let names: Vec<_> =
                        recorded.iter().map(|found| found.source.name()).chain(["time"]).collect();
                    AnalysisError::NoSuchEpochs { wanted, recorded: names.join(", ") }
                })?
            }
        };

        let work = work.or(units.first());
        let mut from = extent.first;
        for (row, &slice) in chosen.grid.rows.iter_mut().zip(&chosen.boundaries[0]) {
            row.work = work.map_or(0, |work| work.at_slice(slice));
            row.peak = overview.highest_level(from.min(slice)..=slice);
            row.above_floor = row.peak.live - overview.totals[slice].level.live;
            from = slice + 1;
        }
        chosen.grid.work_began = work_began.map(|slice| seconds(overview.time_ns(slice)));
        (chosen.grid.unit, chosen.grid.recorded) = (work.map(|work| work.unit.clone()), recorded);
        Ok(chosen)
    }

    /// Whether each of its epochs holds the same several epochs of another clock, as when a loop
    /// prints its own count and calls `fit` more than once a turn.
    fn encloses(&self, inner: &Self) -> bool {
        let epoch_at = |slice: &usize| {
            let row = inner.boundaries[0].partition_point(|boundary| boundary < slice);
            row.checked_sub(1).map_or(0, |row| inner.grid.rows[row].epoch)
        };
        let begun: Vec<u64> = self.boundaries[0].iter().map(epoch_at).collect();
        let each = inner.grid.count / self.grid.count.max(1);
        each > 1 && begun.windows(2).all(|pair| pair[1].checked_sub(pair[0]) == Some(each))
    }

    /// If the job's memory grows by a large amount on this clock, the slices between which it does.
    fn growth(&self, overview: &Overview) -> Option<(usize, usize)> {
        let slices = &self.boundaries[0];
        let in_use: Vec<f64> = slices.iter().map(|&slice| overview.totals[slice].level.in_use()).collect();
        let trend = self.grid.trend_of(&in_use);
        let (from, to) = trend.measured;
        (trend.grows() && in_use[to] - in_use[from] >= large_rise(in_use[from]))
            .then(|| (slices[from], slices[to]))
    }

    /// Whether a later choice of clock sees growth where this one has no rows, and this one sees none.
    fn misses_growth_seen_by(&self, other: &Self, overview: &Overview, extent: Extent) -> bool {
        let (Some(&first), Some(&last)) = (self.boundaries[0].first(), self.boundaries[0].last()) else {
            return false;
        };
        let Some((from, to)) = other.growth(overview).filter(|_| self.growth(overview).is_none()) else {
            return false;
        };
        let (seen, time) = (overview.highest_level(first..=last).in_use(), |slice| overview.time_ns(slice));
        let is_higher = |level: Level| level.in_use() - seen >= large_rise(seen);
        // What is piled up briefly at the end and then freed is the job's peak, and not its growth.
        let lasts = is_higher(overview.totals[extent.whole_until].level)
            || to > last && time(to) - time(last) > time(last);
        let grows_after = to > last && is_higher(overview.totals[to].level) && lasts;
        // Before the first epoch lies start-up, unless work was already being counted.
        grows_after
            || other.grid.basis == Basis::Work
                && from < first
                && time(first) - time(from) > time(last) - time(first)
    }

    fn noting(self, text: String) -> Self {
        Self { notice: Some(Notice { kind: NoticeKind::Epochs, text }), ..self }
    }
}

/// Epochs, else counted work, else time: the first that has enough rows and misses no growth.
fn best(marked: Vec<Clock>, by_work: Option<Clock>, overview: &Overview, extent: Extent) -> Clock {
    let (mut usable, short): (Vec<_>, Vec<_>) =
        marked.into_iter().partition(|clock| clock.grid.shows_a_trend());
    if let [first, .., printed] = &usable[..]
        && first.grid.source() > EpochSource::Function
        && printed.grid.source() == EpochSource::Output
        && printed.encloses(first)
    {
        usable.reverse();
    }
    let candidates =
        usable.into_iter().chain(short).take(1).chain(by_work).chain([windows::by_time(overview, extent)]);
    let replace = |clock: Clock, other: Clock| {
        let (count, source) = (clock.grid.count, clock.grid.source());
        if !other.grid.shows_a_trend() {
            clock
        } else if !clock.grid.shows_a_trend() && other.grid.basis == Basis::Work {
            other
        } else if !clock.grid.shows_a_trend() {
            other.noting(format!(
                "Too few epochs for a trend ({count} from {source}), so growth is measured against time."
            ))
        } else if clock.misses_growth_seen_by(&other, overview, extent) {
            let what = if clock.grid.basis == Basis::Work {
                "counted work".into()
            } else {
                format!("{count} epochs from {source}")
            };
            other.noting(format!(
                "Memory grew outside the {what}, so it is measured over the whole run instead."
            ))
        } else {
            clock
        }
    };
    candidates.reduce(replace).expect("time is always a candidate")
}
