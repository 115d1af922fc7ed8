//! All traces on one timeline.

use crate::code::{CallId, CodeIndex, SourceId};
use crate::summary::{
    Amount, Basis, ChangeTable, Delta, Grid, JobTables, Level, ProcessUsage, TraceSummary, Usage,
};
use crate::{Notice, NoticeKind, Process};

/// Picks the figure of an [`Amount`] that a curve follows.
pub type Quantity = fn(&Amount) -> f64;
pub const BYTES: Quantity = |amount| amount.bytes;
pub const UNTOUCHED: Quantity = |amount| amount.untouched;
pub const ABOVE_FLOOR: Quantity = |amount| amount.above_floor;

/// A size at each row, and the sampling variance of its change from there to the last.
#[derive(Clone, Debug)]
pub struct Curve {
    pub bytes: Vec<f64>,
    pub variance: Vec<f64>,
    /// The size at the job's last moment, which is after the last row.
    pub at_end: f64,
}

impl Curve {
    pub fn exact(bytes: Vec<f64>) -> Self {
        Self { variance: vec![0.0; bytes.len()], at_end: 0.0, bytes }
    }

    /// Adds an independent curve, or with a sign of -1 takes it away.
    pub fn add(&mut self, other: &Self, sign: f64) {
        self.bytes.iter_mut().zip(&other.bytes).for_each(|(sum, bytes)| *sum += sign * bytes);
        self.variance.iter_mut().zip(&other.variance).for_each(|(sum, variance)| *sum += variance);
        self.at_end += sign * other.at_end;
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
    pub code: CodeIndex,
    /// Its deltas are in the job's rows, and in order of source.
    pub changes: ChangeTable,
    pub processes: Vec<Process>,
    /// Their processes' usages are in the job's rows.
    pub summaries: Vec<TraceSummary>,
    pub grid: Grid,
    /// By row.
    pub usage: Vec<Usage>,
    pub positions: Vec<f64>,
    /// As in a [`TraceSummary`], in order.
    pub active_lines: Vec<(CallId, usize)>,
    /// Likewise, by name.
    pub cells_last_run: foldhash::HashMap<String, usize>,
    /// By source, where its deltas begin. One longer, so that the next is where they end.
    starts: Vec<usize>,
}

impl Job {
    pub fn merge(tables: JobTables, mut summaries: Vec<TraceSummary>) -> Self {
        let JobTables { code, mut changes, processes } = tables;
        let mut grid = common_grid(&mut summaries);
        let mut usage = vec![Usage::default(); grid.rows.len()];
        let (mut row_maps, mut active_lines) = (Vec::new(), Vec::new());
        let mut cells_last_run = foldhash::HashMap::default();
        for summary in &mut summaries {
            let rows: Vec<usize> =
                (0..summary.grid.rows.len()).map(|row| job_row(&grid, &summary.grid, row)).collect();
            summary
                .process_usages
                .iter_mut()
                .for_each(|own_usage| move_to_job_rows(own_usage, &rows, usage.len()));
            summary
                .process_usages
                .iter()
                .flat_map(ProcessUsage::rows)
                .for_each(|(row, own)| usage[row].add(own, 1.0));
            active_lines.extend(summary.active_lines.drain(..).map(|(line, row)| (line, rows[row])));
            let job_row = |row: usize| rows.get(row).map_or(usage.len(), |&row| row);
            cells_last_run.extend(summary.cells_last_run.drain(..).map(|(name, row)| (name, job_row(row))));
            row_maps.push(rows);
        }
        sum_peaks_and_work(&mut grid, &summaries, &row_maps);
        // What a trace did after the job's last row was not judged, so it is no part of its usual level.
        for (summary, rows) in summaries.iter_mut().zip(&row_maps) {
            summary.grid.rows.truncate(rows.partition_point(|&row| row < usage.len()));
        }
        active_lines.sort_unstable();
        active_lines.dedup();
        changes.deltas.retain_mut(|delta| {
            delta.row = row_maps[processes[delta.process as usize].run][delta.row as usize] as u32;
            (delta.row as usize) < usage.len()
        });
        changes.deltas.sort_unstable_by_key(|delta| delta.source);
        let mut starts = vec![0; code.source_ids().len() + 1];
        changes.deltas.iter().for_each(|delta| starts[delta.source.index() + 1] += 1);
        (1..starts.len()).for_each(|source| starts[source] += starts[source - 1]);
        let positions = grid.rows.iter().map(|row| row.position).collect();
        Self {
            code,
            changes,
            processes,
            summaries,
            grid,
            usage,
            positions,
            active_lines,
            cells_last_run,
            starts,
        }
    }

    pub fn rows(&self) -> usize {
        self.usage.len()
    }

    /// Whether a whole epoch lies between the last row and the job's last moment.
    pub fn finished_last_epoch(&self) -> bool {
        matches!(self.grid.basis, Basis::Markers(_))
            && self.summaries.iter().all(|summary| summary.ran_to_its_end)
    }

    pub fn is_running(&self) -> bool {
        self.summaries.iter().any(|summary| summary.run.running)
    }

    pub fn has_notice(&self, kind: NoticeKind) -> bool {
        self.summaries.iter().flat_map(|summary| &summary.notices).any(|notice| notice.kind == kind)
    }

    pub fn has_kernel_figures(&self) -> bool {
        self.usage.iter().any(|usage| usage.charged > 0.0)
    }

    pub fn process_usages(&self) -> impl Iterator<Item = &ProcessUsage> {
        self.summaries.iter().flat_map(|summary| &summary.process_usages)
    }

    pub fn deltas(&self, source: SourceId) -> &[Delta] {
        &self.changes.deltas[self.starts[source.index()]..self.starts[source.index() + 1]]
    }

    /// The sum of some sources.
    pub fn curve(&self, sources: impl IntoIterator<Item = SourceId>, quantity: Quantity) -> Curve {
        let (mut curve, mut base) = (Curve::exact(vec![0.0; self.rows()]), 0.0);
        for source in sources {
            base += quantity(&self.changes.base[source.index()]);
            curve.at_end += quantity(&self.changes.at_end[source.index()]);
            for delta in self.deltas(source) {
                curve.bytes[delta.row as usize] += quantity(&delta.amount);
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
        let mut end = Usage::default();
        self.summaries.iter().flat_map(|summary| summary.end).for_each(|own| end.add(&own.level.into(), 1.0));
        Curve { at_end: figure(&end), ..Curve::exact(self.usage.iter().map(&figure).collect()) }
    }
}

/// Gives each of the job's rows the peaks and the work of all traces.
fn sum_peaks_and_work(grid: &mut Grid, summaries: &[TraceSummary], row_maps: &[Vec<usize>]) {
    grid.rows.iter_mut().for_each(|row| (row.peak, row.above_floor, row.work) = (Level::default(), 0.0, 0));
    let mut count = 0;
    for (summary, job_rows) in summaries.iter().zip(row_maps) {
        let unit = summary
            .grid
            .unit
            .as_ref()
            .filter(|own| grid.unit.as_ref().is_some_and(|unit| unit.name == own.name));
        let combine = |sum: u64, own: u64| match unit {
            Some(unit) if unit.is_collective => sum.max(own),
            Some(_) => sum.saturating_add(own),
            None => sum,
        };
        count = combine(count, unit.map_or(0, |unit| unit.count));
        for (index, row) in grid.rows.iter_mut().enumerate() {
            let Some(last) = job_rows.partition_point(|&seen_at| seen_at <= index).checked_sub(1) else {
                continue;
            };
            let own =
                &summary.grid.rows[job_rows.partition_point(|&seen_at| seen_at < index).min(last)..=last];
            row.peak.add(own.iter().map(|own| own.peak).fold(own[0].peak, Level::max), 1.0);
            row.above_floor += own.iter().map(|own| own.above_floor).fold(0.0, f64::max);
            row.work = combine(row.work, own[own.len() - 1].work);
        }
    }
    grid.unit.iter_mut().for_each(|unit| unit.count = count);
}

/// The best trace's grid, up to where the others end. A trace that ends much earlier stays level, and
/// so does one that has ended while others still run.
fn common_grid(summaries: &mut [TraceSummary]) -> Grid {
    let merit = |summary: &&TraceSummary| {
        let grid = &summary.grid;
        (grid.shows_a_trend(), summary.run.running, std::cmp::Reverse(grid.basis), grid.rows.len())
    };
    let Some(best) = summaries.iter().rev().max_by_key(merit) else { return Grid::default() };
    let mut grid = best.grid.clone();
    let fewest = (grid.rows.len() / 2).max(grid.rows.len().min(grid.rows_needed() + 1));
    let mut rows = grid.rows.len();
    let is_running = summaries.iter().any(|summary| summary.run.running);
    for summary in summaries {
        let reached =
            summary.grid.rows.len().checked_sub(1).map_or(0, |last| job_row(&grid, &summary.grid, last) + 1);
        if reached >= fewest && summary.run.running == is_running {
            rows = rows.min(reached);
        } else if reached < fewest {
            let text =
                "A trace is much shorter than the others, and counts as level after its end.".to_owned();
            summary.notices.push(Notice { kind: NoticeKind::Epochs, text });
        }
        if summary.grid.basis == grid.basis && matches!(grid.basis, Basis::Markers(_)) {
            grid.count = grid.count.max(summary.grid.count);
        }
    }
    grid.rows.truncate(rows);
    grid
}

/// The job's first row that has seen a row of one trace: by epoch or step if both count the same,
/// else by the time since each began. One past the last if none has.
fn job_row(job: &Grid, trace: &Grid, row: usize) -> usize {
    let own = &trace.rows[row];
    if row == 0 {
        0
    } else if job.basis == trace.basis && matches!(job.basis, Basis::Markers(_)) {
        job.rows.partition_point(|other| other.epoch < own.epoch)
    } else if [job, trace]
        .iter()
        .all(|grid| grid.basis == Basis::Work && grid.unit.iter().any(|unit| unit.is_collective))
    {
        job.rows.partition_point(|other| other.work <= trace.rows[row - 1].work.midpoint(own.work))
    } else {
        let halfway = (trace.rows[row - 1].seconds + own.seconds) / 2.0;
        job.rows.partition_point(|other| other.seconds < halfway)
    }
}

/// Moves a process's usage from its trace's rows to the job's.
fn move_to_job_rows(own_usage: &mut ProcessUsage, job_rows: &[usize], rows: usize) {
    let first = job_rows[own_usage.first_row];
    let end = job_rows.get(own_usage.first_row + own_usage.usage.len()).map_or(rows, |&end| end.min(rows));
    let own = |row: usize| job_rows.partition_point(|&seen_at| seen_at <= row) - 1 - own_usage.first_row;
    own_usage.usage = (first..end).map(|row| own_usage.usage[own(row)]).collect();
    own_usage.first_row = first;
}
