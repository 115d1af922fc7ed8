//! All traces on one timeline.

use leakscan_growth::{Series, Trend, judge, warm_up};

use crate::code::{Catalog, SourceId};
use crate::digest::{Amount, Delta, Digest, Grid, Ledger, Mark, Presence, Shared, Usage};
use crate::{EpochSource, Notice, NoticeKind, Options, Process};

/// A job is growing when it gains this part of its memory over the judged span.
const GROWING_FROM: f64 = 0.01;
/// A tiny job counts as this large, or a few stray pages would make it grow.
const SMALLEST_JOB: f64 = (4 << 20) as f64;

/// Picks the figure of an [`Amount`] that a curve follows.
pub type Measure = fn(&Amount) -> f64;
pub const BYTES: Measure = |amount| amount.bytes;
pub const UNTOUCHED: Measure = |amount| amount.untouched;

/// A size at each row, and the sampling variance of its change from there to the last.
#[derive(Clone, Debug)]
pub struct Curve {
    pub bytes: Vec<f64>,
    pub variance: Vec<f64>,
}

impl Curve {
    pub fn exact(bytes: Vec<f64>) -> Self {
        Self { variance: vec![0.0; bytes.len()], bytes }
    }

    /// Adds an independent curve, or with a sign of -1 takes it away.
    pub fn add(&mut self, other: &Self, sign: f64) {
        self.bytes.iter_mut().zip(&other.bytes).for_each(|(sum, bytes)| *sum += sign * bytes);
        self.variance.iter_mut().zip(&other.variance).for_each(|(sum, variance)| *sum += variance);
    }

    pub fn rise_from(&self, row: usize) -> f64 {
        self.bytes[self.bytes.len() - 1] - self.bytes[row]
    }

    pub fn rounded(&self) -> Vec<i64> {
        self.bytes.iter().map(|bytes| bytes.round() as i64).collect()
    }
}

#[derive(Debug)]
pub struct Job {
    pub catalog: Catalog,
    /// Its deltas are in the job's rows, and in order of source.
    pub ledger: Ledger,
    pub processes: Vec<Process>,
    /// Their presences are in the job's rows.
    pub digests: Vec<Digest>,
    pub grid: Grid,
    /// By row.
    pub usage: Vec<Usage>,
    positions: Vec<f64>,
    /// By source, where its deltas begin. One longer, so that the next is where they end.
    starts: Vec<usize>,
}

impl Job {
    pub fn merge(shared: Shared, mut digests: Vec<Digest>) -> Self {
        let Shared { catalog, mut ledger, processes } = shared;
        let grid = common_grid(&mut digests);
        let mut usage = vec![Usage::default(); grid.marks.len()];
        let mut row_maps = Vec::new();
        for digest in &mut digests {
            let rows: Vec<usize> =
                (0..digest.grid.marks.len()).map(|row| job_row(&grid, &digest.grid, row)).collect();
            digest.presences.iter_mut().for_each(|presence| move_presence(presence, &rows, usage.len()));
            digest.presences.iter().flat_map(Presence::rows).for_each(|(row, own)| usage[row].add(own, 1.0));
            row_maps.push(rows);
        }
        ledger.deltas.retain_mut(|delta| {
            delta.row = row_maps[processes[delta.process as usize].run][delta.row as usize] as u32;
            (delta.row as usize) < usage.len()
        });
        ledger.deltas.sort_unstable_by_key(|delta| delta.source);
        let mut starts = vec![0; catalog.source_ids().len() + 1];
        ledger.deltas.iter().for_each(|delta| starts[delta.source.index() + 1] += 1);
        (1..starts.len()).for_each(|source| starts[source] += starts[source - 1]);
        let positions = grid.marks.iter().map(|mark| mark.position).collect();
        Self { catalog, ledger, processes, digests, grid, usage, positions, starts }
    }

    pub fn rows(&self) -> usize {
        self.usage.len()
    }

    pub fn has_kernel_figures(&self) -> bool {
        self.usage.iter().any(|usage| usage.charged > 0.0)
    }

    pub fn presences(&self) -> impl Iterator<Item = &Presence> {
        self.digests.iter().flat_map(|digest| &digest.presences)
    }

    pub fn deltas(&self, source: SourceId) -> &[Delta] {
        &self.ledger.deltas[self.starts[source.index()]..self.starts[source.index() + 1]]
    }

    /// The sum of some sources.
    pub fn curve(&self, sources: impl IntoIterator<Item = SourceId>, measure: Measure) -> Curve {
        let (mut curve, mut base) = (Curve::exact(vec![0.0; self.rows()]), 0.0);
        for source in sources {
            base += measure(&self.ledger.base[source.index()]);
            for delta in self.deltas(source) {
                curve.bytes[delta.row as usize] += measure(&delta.amount);
                if let Some(before) = (delta.row as usize).checked_sub(1) {
                    curve.variance[before] += delta.amount.variance;
                }
            }
        }
        for bytes in &mut curve.bytes {
            base += *bytes;
            *bytes = base;
        }
        (1..self.rows()).rev().for_each(|row| curve.variance[row - 1] += curve.variance[row]);
        curve
    }

    pub fn usage_curve(&self, figure: impl Fn(&Usage) -> f64) -> Curve {
        Curve::exact(self.usage.iter().map(figure).collect())
    }

    fn series<'a>(&'a self, curve: &'a Curve) -> Series<'a> {
        Series { epochs: &self.positions, bytes: &curve.bytes, variance: &curve.variance }
    }

    /// What follows the warm-up, if that is enough for a trend. A run that has no epoch to spare is
    /// judged whole.
    pub fn span(&self, options: &Options) -> Option<Span<'_>> {
        let latest = self.rows().checked_sub(self.grid.rows_needed())?;
        let first = match options.warmup {
            Some(epochs) => self.grid.marks.partition_point(|mark| mark.epoch <= epochs),
            None => {
                let found = |figure: fn(&Usage) -> f64| warm_up(self.series(&self.usage_curve(figure)));
                found(|usage| usage.live).max(found(Usage::memory)).min(latest)
            }
        };
        (first <= latest).then_some(Span { job: self, first })
    }
}

/// The rows that are judged: from `first` to the last.
#[derive(Clone, Copy)]
pub struct Span<'a> {
    pub job: &'a Job,
    pub first: usize,
}

impl Span<'_> {
    pub fn judge(&self, curve: &Curve) -> Trend {
        judge(self.job.series(curve), self.first)
    }

    pub fn mean(&self, curve: &Curve) -> Trend {
        Trend::mean(self.job.series(curve), self.first)
    }

    pub fn rises(&self, curve: &Curve) -> Trend {
        Trend::rises(self.job.series(curve), self.first)
    }

    pub fn steps(&self) -> usize {
        self.job.rows() - 1 - self.first
    }

    /// The steps in which a curve gains more than so many bytes.
    pub fn steps_above(&self, curve: &Curve, bytes: f64) -> usize {
        curve.bytes[self.first..].windows(2).filter(|pair| pair[1] - pair[0] > bytes).count()
    }

    /// Its first and last marks.
    pub fn ends(&self) -> (&Mark, &Mark) {
        (&self.job.grid.marks[self.first], &self.job.grid.marks[self.job.rows() - 1])
    }

    pub fn epochs(&self) -> f64 {
        self.ends().1.position - self.ends().0.position
    }

    pub fn seconds(&self) -> f64 {
        self.ends().1.seconds - self.ends().0.seconds
    }

    /// The rise over the whole span from which the job is growing.
    pub fn threshold(&self) -> f64 {
        let end = &self.job.usage[self.job.rows() - 1];
        GROWING_FROM * end.memory().max(end.live).max(SMALLEST_JOB)
    }

    /// The same per epoch.
    pub fn threshold_rate(&self) -> f64 {
        self.threshold() / self.epochs()
    }
}

/// The best trace's grid, up to where the others end. A trace that ends much earlier stays level.
fn common_grid(digests: &mut [Digest]) -> Grid {
    let merit = |digest: &&Digest| {
        (digest.grid.shows_a_trend(), std::cmp::Reverse(digest.grid.source), digest.grid.marks.len())
    };
    let Some(best) = digests.iter().rev().max_by_key(merit) else { return Grid::default() };
    let mut grid = best.grid.clone();
    let fewest = (grid.marks.len() / 2).max(grid.marks.len().min(grid.rows_needed() + 1));
    let mut rows = grid.marks.len();
    for digest in digests {
        let reached =
            digest.grid.marks.len().checked_sub(1).map_or(0, |last| job_row(&grid, &digest.grid, last) + 1);
        if reached >= fewest {
            rows = rows.min(reached);
        } else {
            let text =
                "A trace is much shorter than the others, and counts as level after its end.".to_owned();
            digest.notices.push(Notice { kind: NoticeKind::Epochs, text });
        }
        if digest.grid.source == grid.source && grid.source != EpochSource::Time {
            grid.count = grid.count.max(digest.grid.count);
        }
    }
    grid.marks.truncate(rows);
    grid
}

/// The job's first row that has seen a row of one trace: by epoch if both count the same epochs,
/// else by the time since each began. One past the last if none has.
fn job_row(job: &Grid, trace: &Grid, row: usize) -> usize {
    let mark = &trace.marks[row];
    if row == 0 {
        0
    } else if job.source == trace.source && job.source != EpochSource::Time {
        job.marks.partition_point(|other| other.epoch < mark.epoch)
    } else {
        let halfway = (trace.marks[row - 1].seconds + mark.seconds) / 2.0;
        job.marks.partition_point(|other| other.seconds < halfway)
    }
}

/// Moves a presence from its trace's rows to the job's.
fn move_presence(presence: &mut Presence, job_rows: &[usize], rows: usize) {
    let first = job_rows[presence.first_row];
    let end = job_rows.get(presence.first_row + presence.usage.len()).map_or(rows, |&end| end.min(rows));
    let own = |row: usize| job_rows.partition_point(|&seen_at| seen_at <= row) - 1 - presence.first_row;
    presence.usage = (first..end).map(|row| presence.usage[own(row)]).collect();
    presence.first_row = first;
}
