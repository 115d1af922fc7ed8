//! Chooses what an epoch is for one trace.

use leakscan_growth::MIN_POINTS;
use leakscan_trace::Trace;

use super::markers::Markers;
use super::overview::Overview;
use super::{seconds, windows};
use crate::{AnalysisError, EpochSource, Notice, NoticeKind, Options, RecordedSource};

/// Where an epoch begins.
#[derive(Clone, Debug)]
pub struct Mark {
    pub epoch: u64,
    /// `epoch`, and for a time window the part of it that had passed.
    pub position: f64,
    pub seconds: f64,
    pub label: Option<String>,
}

/// The rows of a timeline.
#[derive(Clone, Debug, Default)]
pub struct Grid {
    pub source: EpochSource,
    pub count: u64,
    pub recorded: Vec<RecordedSource>,
    pub marks: Vec<Mark>,
}

impl Grid {
    /// The fewest rows to judge. Windows cut through a job's work, so it takes more of them.
    pub fn rows_needed(&self) -> usize {
        if self.source == EpochSource::Time { 2 * MIN_POINTS } else { MIN_POINTS }
    }

    pub fn shows_a_trend(&self) -> bool {
        self.marks.len() >= self.rows_needed()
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

    pub fn choose(trace: &Trace, overview: &Overview, options: &Options) -> Result<Self, AnalysisError> {
        let clocks: Vec<Self> =
            Markers::by_source(trace).iter().map(|markers| markers.clock(trace)).collect();
        let recorded: Vec<RecordedSource> = clocks
            .iter()
            .map(|clock| RecordedSource { source: clock.grid.source, count: clock.grid.count })
            .collect();
        let mut chosen = match options.epochs {
            None => best(clocks, trace, overview),
            Some(EpochSource::Time) => windows::clock(trace, overview),
            Some(wanted) => {
                clocks.into_iter().find(|clock| clock.grid.source == wanted).ok_or_else(|| {
                    let names: Vec<_> =
                        recorded.iter().map(|found| found.source.name()).chain(["time"]).collect();
                    AnalysisError::NoSuchEpochs { wanted, recorded: names.join(", ") }
                })?
            }
        };
        chosen.grid.recorded = recorded;
        Ok(chosen)
    }

    /// Whether each of its epochs holds the same several epochs of another clock, as when a loop
    /// prints its own count and calls `fit` more than once a turn.
    fn encloses(&self, inner: &Self) -> bool {
        let epoch_at = |slice: &usize| {
            let row = inner.boundaries[0].partition_point(|boundary| boundary < slice);
            row.checked_sub(1).map_or(0, |row| inner.grid.marks[row].epoch)
        };
        let begun: Vec<u64> = self.boundaries[0].iter().map(epoch_at).collect();
        let each = inner.grid.count / self.grid.count.max(1);
        each > 1 && begun.windows(2).all(|pair| pair[1].checked_sub(pair[0]) == Some(each))
    }

    /// Whether most of the run, and much of its memory, came after the last marker.
    fn ends_early(&self, trace: &Trace, overview: &Overview) -> bool {
        let (Some(&last), Some(end)) = (self.boundaries[0].last(), overview.end(trace).checked_sub(1)) else {
            return false;
        };
        let (marked, all) = (seconds(trace.slices[last].time_ns), seconds(trace.slices[end].time_ns));
        let (before, after) = (overview.totals[last], overview.totals[end]);
        let grew = |before: i64, after: i64| after as f64 > 1.2 * before as f64;
        all > (2.0 * marked).max(marked + 2.0)
            && (grew(before.live, after.live) || grew(before.charged, after.charged))
    }

    fn noting(self, text: String) -> Self {
        Self { notice: Some(Notice { kind: NoticeKind::Epochs, text }), ..self }
    }
}

/// The first source with enough epochs for a trend, else time windows if they have.
fn best(clocks: Vec<Clock>, trace: &Trace, overview: &Overview) -> Clock {
    let (mut usable, short): (Vec<_>, Vec<_>) =
        clocks.into_iter().partition(|clock| clock.grid.shows_a_trend());
    if let [first, .., printed] = &usable[..]
        && first.grid.source > EpochSource::Function
        && printed.grid.source == EpochSource::Output
        && printed.encloses(first)
    {
        usable.reverse();
    }
    let windows = windows::clock(trace, overview);
    let can_use_windows = windows.grid.shows_a_trend();
    let Some(clock) = usable.into_iter().chain(short).next() else { return windows };
    let Grid { source, count, .. } = clock.grid;
    if !clock.grid.shows_a_trend() && can_use_windows {
        windows
            .noting(format!("Too few epochs for a trend ({count} from {source}), so time windows stand in."))
    } else if !clock.ends_early(trace, overview) {
        clock
    } else if source > EpochSource::Function && can_use_windows {
        windows.noting(format!(
            "The {count} epochs from {source} end early in the run, so time windows stand in."
        ))
    } else {
        clock.noting(
            "Memory grew for most of the run after the last epoch began: see --epochs time.".to_owned(),
        )
    }
}
